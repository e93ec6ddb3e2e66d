"""audformat, EmoBox, Kaldi and class directories."""

import json
import sys

import pyarrow as pa
import pytest
import yaml
from pyarrow import parquet

from tests.corpora.helpers import get_fields, get_skip_reasons, has_note
from tonewise.corpora import read_corpus
from tonewise.runtime.errors import InputError


def make_table_spec(*columns, **overrides):
    return {"type": "filewise", "columns": {name: {"scheme_id": name} for name in columns}, **overrides}


@pytest.mark.parametrize("storage", ["csv", "parquet"])
def test_audformat_joins_tables(make_corpus, storage):
    header = {
        "name": "calls",
        "schemes": {"speaker": {"labels": "people"}},
        "splits": {"held": {"type": "dev"}},
        "tables": {
            "files": make_table_spec("speaker"),
            "mood.dev": {
                "type": "segmented",
                "split_id": "held",
                "columns": {"felt": {"scheme_id": "emotion"}},
            },
        },
        "misc_tables": {"people": {"levels": {"who": "int"}}},
    }
    files = {"db.yaml": yaml.safe_dump(header), "db.files.csv": "file,speaker\nwav/a.wav,7\n"}
    root = make_corpus(
        "wav/a.wav", "db.mood.dev.pkl", files=files | {"db.people.csv": "who,gender\n7,female\n"}
    )
    if storage == "csv":
        (root / "db.mood.dev.csv").write_text(
            "file,start,end,felt\nwav/a.wav,0 days 00:00:00,0 days 00:00:01.500000,anger\n"
            "wav/a.wav,0 days 00:01:01.500000001,,sadness\n"
        )
    else:
        columns = {
            "file": ["wav/a.wav"] * 2,
            "start": pa.array([0, 61_500_000_001], pa.duration("ns")),
            "end": pa.array([1_500_000_000, None], pa.duration("ns")),
            "felt": pa.array(["anger", "sadness"]).dictionary_encode(),
        }
        parquet.write_table(pa.table(columns), root / "db.mood.dev.parquet")
    assert get_fields(read_corpus(root), "corpus", "emotion", "speaker", "sex", "split", "start", "end") == [
        ("calls", "angry", "7", "female", "validation", 0, 1.5),
        ("calls", "sad", "7", "female", "validation", pytest.approx(61.5), None),
    ]


def test_audformat_defaults_to_gold_standard(make_corpus):
    train_row, test_row = "wav/09a01Wa.wav,anger\n", "wav/12a01Ta.wav,sadness\n"
    ambiguous_row = "wav/09a01Wb.wav,anger\n"
    rows = {
        "emotion": train_row + test_row + ambiguous_row,
        "emotion.categories.ambiguous": ambiguous_row,
        "emotion.categories.test.gold_standard": test_row,
        "emotion.categories.train.gold_standard": train_row,
        "laryngo.emotion.categories.train.gold_standard": train_row.replace("wav/", "laryngo/"),
    }
    header = {
        "name": "emodb",
        "schemes": {
            "speaker": {"labels": {9: {"gender": "male"}}}
        },  # Incorrect, as in one published version.
        "splits": {split: {"type": split} for split in ("train", "test")},
        "tables": {name: make_table_spec("emotion") for name in rows} | {"files": make_table_spec("speaker")},
    }
    for name in list(rows)[2:]:
        header["tables"][name]["split_id"] = name.split(".")[-2]
    files = {f"db.{name}.csv": "file,emotion\n" + text for name, text in rows.items()}
    files |= {"db.yaml": yaml.safe_dump(header), "db.files.csv": "file,speaker\nwav/09a01Wa.wav,9\n"}
    root = make_corpus(*(line.split(",")[0] for text in rows.values() for line in text.split()), files=files)
    assert get_fields(read_corpus(root), "speaker", "sex", "split") == [
        ("12", "male", "test"),
        ("09", "female", "train"),
    ]
    assert len(read_corpus(root, subset="emotion").utterances) == 3
    assert get_fields(read_corpus(root, subset="train"), "path") == [(root / "wav/09a01Wa.wav",)]


def test_audformat_does_not_execute_code(make_corpus):
    root = make_corpus(
        "a.wav", files={"db.yaml": yaml.safe_dump({"tables": {"emotion": make_table_spec("emotion")}})}
    )
    (root / "db.emotion.pkl").write_text(f"cos\nmkdir\n(V{root}/ran\ntR.")
    with pytest.raises(InputError, match="pickle is never opened"):
        read_corpus(root)
    (root / "db.yaml").write_text(f"tables: !!python/object/apply:os.mkdir ['{root}/ran']")
    with pytest.raises(InputError, match="not a valid audformat header"):
        read_corpus(root)
    assert not (root / "ran").exists()


def test_csv_manifest_needs_no_optional_dependencies(make_corpus, monkeypatch):
    monkeypatch.setitem(sys.modules, "yaml", None)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert len(read_corpus(make_corpus("a.wav", files={"m.csv": "path,label\na.wav,sad"})).utterances) == 1


def make_emobox_corpus(make_corpus, lists):
    raw_labels = {"03a01La": "boredem", "08a01Na": "neutral", "09a01Wa": "unmapped"}
    rows = [
        json.dumps({"key": key, "wav": f"downloads/{key}.wav", "type": "raw", "emo": label})
        for key, label in raw_labels.items()
    ]
    files = {
        f"data/toy/{name}.jsonl": "\n".join(rows[index] for index in row_indices)
        for name, row_indices in lists.items()
    }
    files["data/toy/label_map.json"] = json.dumps({"boredem": "Boredom", "Neutral": "Calm"})
    return make_corpus(*(f"downloads/{key}.wav" for key in raw_labels), files=files)


@pytest.mark.parametrize("relative_path", [".", "data/toy", "data/toy/toy.jsonl"])
def test_emobox_reads_folds(make_corpus, relative_path):
    lists = {"toy": [0, 1, 2], "fold_1/toy_test_fold_1": [0], "fold_1/toy_train_fold_1": [1]}
    lists |= {"fold_2/toy_test_fold_2": [1], "fold_2/toy_train_fold_2": [0], "fold_2/toy_test_fold2": [0]}
    corpus = read_corpus(make_emobox_corpus(make_corpus, lists) / relative_path)
    assert get_fields(corpus, "emotion", "speaker", "fold", "split") == [
        ("bored", "03", "1", None),
        ("calm", "08", "2", None),
    ]
    assert get_skip_reasons(corpus) == {"toy.jsonl line 3": "label_map.json has no label 'unmapped'"}


def test_emobox_reads_single_fold_as_splits(make_corpus):
    corpus = read_corpus(
        make_emobox_corpus(make_corpus, {"fold_1/toy_test_fold_1": [0], "fold_1/toy_valid_fold_1": [1]})
    )
    assert get_fields(corpus, "fold", "split") == [(None, "test"), (None, "validation")]


def test_kaldi_skips_extended_filenames(make_corpus, tmp_path):
    scp = f"u1 audio/my u1.wav\nu2 touch {tmp_path}/ran |\nu3 -\nu4 all.ark:123\nu5 a | b\n"
    files = {
        "wav.scp": scp,
        "utt2emo": "u1 ang\nu2 sad\nu9 sad",
        "utt2spk": "u1 s1\n",
        "spk2gender": "s1 f\n",
    }
    root = make_corpus("audio/my u1.wav", files={f"data/all/{name}": text for name, text in files.items()})
    corpus = read_corpus(root / "data/all")
    assert get_fields(corpus, "path", "emotion", "speaker", "sex") == [
        (root / "audio/my u1.wav", "angry", "s1", "female")
    ]
    assert all(
        "never run" in get_skip_reasons(corpus)[f"wav.scp line {line_number}"] for line_number in (2, 3, 4, 5)
    )
    assert "no audio" in get_skip_reasons(corpus)["u9"]
    assert not (tmp_path / "ran").exists()


def test_kaldi_normalizes_encodings_and_separators(make_corpus):
    files = {
        "wav.scp": "\ufeffcafe\u0301\taudio\\cafe\u0301.wav\r\n\r\n",
        "utt2emo": "café  sad \r",
        "utt2spk": "café Zoe\u0308\n",
        "spk2gender": "Zoë f",
    }
    root = make_corpus("x/audio/cafe\u0301.wav", files={f"x/{name}": text for name, text in files.items()})
    assert get_fields(read_corpus(root), "path", "emotion", "speaker", "sex") == [
        (root / "x/audio/cafe\u0301.wav", "sad", "Zoë", "female")
    ]


def test_kaldi_reads_segments_and_splits(make_corpus):
    files = {}
    for split, times in {"dev": "0 1.5", "train": "2 -1"}.items():
        contents = {
            "wav.scp": "r a.wav",
            "segments": f"u r {times}\nv r",
            "utt2emo": "u sad",
            "utt2spk": "u u",
        }
        files |= {f"data/{split}/{name}": text for name, text in contents.items()}
    root = make_corpus("a.wav", files=files)
    corpus = read_corpus(root)
    assert get_fields(corpus, "split", "start", "end", "speaker") == [
        ("validation", 0, 1.5, None),
        ("train", 2, None, None),
    ]
    assert get_skip_reasons(corpus).keys() == {"data/dev/segments line 2", "data/train/segments line 2"}
    (root / "data/dev/utt2emo").unlink()
    with pytest.raises(InputError, match="no utt2emo"):
        read_corpus(root)


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ("Anger/a tired/a", [("angry", None, None), ("tired", None, None)]),
        ("x/test/sad/a x/train/tired/a", [("sad", None, "test"), ("tired", None, "train")]),
        ("ann/sad/a bo/angry/a", [("sad", "ann", None), ("angry", "bo", None)]),
        ("angry/bo/a sad/ann/a", [("angry", "bo", None), ("sad", "ann", None)]),
        ("angry/03a01Fa sad/08a01Fa", [("angry", "03", None), ("sad", "08", None)]),
        (
            "bad/03a01Wa bad/08a01Ta good/08a01Fa",
            [("bad", "03", None), ("bad", "08", None), ("good", "08", None)],
        ),
    ],
)
def test_reads_class_directories(make_corpus, paths, expected):
    corpus = read_corpus(make_corpus(*(f"{path}.wav" for path in paths.split()), "unlabeled.wav"))
    assert get_fields(corpus, "emotion", "speaker", "split") == expected
    assert get_skip_reasons(corpus).keys() == {"unlabeled.wav"}


@pytest.mark.parametrize("paths", ["a b", "train/a test/b", "sad/a", "Actor_01/a Actor_02/a", "x/p/a y/q/a"])
def test_rejects_non_class_directories(make_corpus, paths):
    with pytest.raises(InputError, match="no labels found"):
        read_corpus(make_corpus(*(f"{path}.wav" for path in paths.split())))


def test_follows_directory_symlinks_without_cycles(make_corpus):
    root = make_corpus("corpus/low/a.wav", "elsewhere/b.wav")
    (root / "corpus/high").symlink_to(root / "elsewhere")
    (root / "corpus/low/loop").symlink_to(root)
    corpus = read_corpus(root / "corpus")
    assert get_fields(corpus, "emotion") == [("high",), ("low",)]
    assert corpus.skipped == [] and has_note(corpus, "none is a standard emotion label")
