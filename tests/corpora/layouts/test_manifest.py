import csv
import io
import json
import os
import unicodedata

import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from tests.corpora.helpers import LFS_POINTER, get_fields, get_skip_reasons, has_note
from tonewise.corpora import read_corpus
from tonewise.runtime.errors import InputError, UsageError

AUDIO_PATHS = ["audio/a.wav", "audio/b é.wav"]
MANIFEST = "path,emotion,speaker,start,end\naudio/a.wav,anger,03,1.5,3\naudio/b é.wav,Tired,NA,,\n"
BINARY_CONTENT = bytes(range(256))
MANIFEST_BY_DIALECT = {
    "Windows-1252": MANIFEST.encode("cp1252"),
    "Excel Unicode text": MANIFEST.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "standard": MANIFEST,
    "excel": "\ufeffMy recordings;;;;\r\n;;;;\r\nPath;Emotion;Speaker;Start;End\r\n"
    "audio\\a.wav;Angry;03;1,5;3\r\n;;;;\r\n\r\naudio\\b é.wav;Tired;NA;;\r\n;;;;\r\n",
    "sep line": "sep=;\n" + MANIFEST.replace(",", ";"),
    "title equal to a column alias": "Audio\n" + MANIFEST,
    "tabs": MANIFEST.replace(",", "\t"),
    "CR line endings": MANIFEST.replace("\n", "\r"),
    "padded": MANIFEST.replace(",", " ,\u00a0 "),
    "index column": "".join(f"{index or ''},{line},\n" for index, line in enumerate(MANIFEST.splitlines())),
    "column aliases": MANIFEST.replace(
        "path,emotion,speaker,start", '"File Name",Label,Speaker ID,Start (s)'
    ),
    "repeated header": MANIFEST.replace("3\n", "3\nPath,Emotion,Speaker,Start,End\n"),
    "escaped leading zero": MANIFEST.replace("03", '="03"'),
    "h:mm:ss times": MANIFEST.replace("1.5,3", "0:01.5,00:00:03"),
    "missing times": MANIFEST.replace("NA,,", "NA,NA,nan"),
    "NFD": unicodedata.normalize("NFD", MANIFEST),
    "case mismatch": MANIFEST.replace("audio/a.wav", "Audio\\A.WAV"),
}


@pytest.mark.parametrize("dialect", MANIFEST_BY_DIALECT)
def test_reads_all_csv_dialects_identically(make_corpus, dialect):
    root = make_corpus(*AUDIO_PATHS, files={"manifest.csv": MANIFEST_BY_DIALECT[dialect]})
    corpus = read_corpus(root)
    assert get_fields(corpus, "path", "emotion", "speaker", "start", "end", "corpus") == [
        (root / AUDIO_PATHS[0], "angry", "03", 1.5, 3.0, "custom"),
        (root / AUDIO_PATHS[1], "Tired", "NA", None, None, "custom"),
    ]
    assert corpus.skipped == corpus.notes == []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (BINARY_CONTENT, "not text in UTF-8, UTF-16 or Windows-1252"),
        ("", "it is empty"),
        ("path,emotion\n", "lists no clips"),
        ("audio/a.wav,angry\n", "no column named path or emotion"),
        ("path,notes\naudio/a.wav,x\n", r"no column named emotion \(its columns are path, notes"),
        ("path,emotion,Emotion\naudio/a.wav,sad,angry\n", "duplicate column emotion"),
        ('path,emotion\naudio/a.wav,"sad\naudio/b.wav,sad\n', "line 2: invalid CSV quoting"),
        ("path,emotion,start_ms\naudio/a.wav,sad,100\n", "start_ms is not in seconds"),
        ("path,emotion\nC:\\me\\audio\\a.wav,sad\n", "Windows drive"),
        ("path,emotion\naudio/a,sad\n", "no extension"),
    ],
)
def test_rejects_invalid_manifest(make_corpus, content, message):
    with pytest.raises(InputError, match=message):
        read_corpus(make_corpus(*AUDIO_PATHS, "sad/a.wav", "angry/a.wav", files={"manifest.csv": content}))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("list.xlsx", "not a readable spreadsheet"),
        ("a.wav", "an audio file, not a corpus"),
        ("list.jsonl", "line 1: not a JSON object"),
        ("list.parquet", "not a readable Parquet"),
        ("absent", "no such file or directory"),
    ],
)
def test_rejects_unsupported_files(make_corpus, name, message):
    with pytest.raises(InputError, match=message):
        read_corpus(make_corpus("list.xlsx", "a.wav", "list.jsonl", "list.parquet") / name)


def test_reports_unreadable_table_in_directory(make_corpus):
    with pytest.raises(InputError, match=r"no labels found \(labels.csv: not text"):
        read_corpus(make_corpus(*AUDIO_PATHS, files={"labels.csv": BINARY_CONTENT}))


def test_skips_invalid_rows_with_reasons(make_corpus):
    rows = """path,emotion,start,end
        a.wav,sad
        ./a.wav,sad
        b.wav,sad
        b.wav,angry
        c.wav,
        missing.wav,sad
        pointer.wav,sad
        empty.wav,sad
        pipe.wav,sad
        ,sad
        c.wav,sad,soon,
        c.wav,sad,2,1
        c.wav,sad,1,5,2,5
        c.wav,sad,,2
        c.wav,sad,"1,250",
    """
    root = make_corpus(
        "a.wav", "b.wav", "c.wav", files={"m.csv": rows, "pointer.wav": LFS_POINTER, "empty.wav": ""}
    )
    os.mkfifo(root / "pipe.wav")
    corpus = read_corpus(root / "m.csv")
    assert get_fields(corpus, "path") == [(root / "a.wav",)]
    expected = {
        "a.wav": "duplicate entry",
        "b.wav": "different labels",
        "c.wav": "no label",
        "missing.wav": "no such file",
        "pointer.wav": "git lfs pull",
        "empty.wav": "empty file",
        "pipe.wav": "not a regular file",
        "m.csv line 11": "no path",
        "m.csv line 12": "'soon' is not a time",
        "m.csv line 13": "end must be greater than start",
        "m.csv line 14": "more cells",
        "m.csv line 15": "start is missing",
        "m.csv line 16": "decimal or thousands",
    }
    assert get_skip_reasons(corpus).keys() == expected.keys()
    assert all(substring in get_skip_reasons(corpus)[item] for item, substring in expected.items())


@pytest.mark.parametrize("time", ["1234.567", "1234,567", "1,234.567", "1.234,567", "1 234,567", "20:34,567"])
def test_parses_localized_time_formats(make_corpus, time):
    root = make_corpus("a.wav", files={"m.csv": f"path;emotion;start;end\na.wav;sad;1,250;{time}"})
    assert get_fields(read_corpus(root), "start", "end") == [(1.25, pytest.approx(1234.567))]


def test_reads_optional_columns_and_split_subsets(make_corpus):
    rows = "path,emotion,Gender,fold,split,Age\na.wav,sad,F,1.0,Dev,30\nb.wav,sad,m,2,TEST,\nc.wav,sad,,,x,"
    root = make_corpus("a.wav", "b.wav", "c.wav", "d.wav", files={"anything.csv": rows})
    corpus = read_corpus(root)
    assert get_fields(corpus, "sex", "fold", "split", "extra") == [
        ("female", "1", "validation", {"age": "30"}),
        ("male", "2", "test", {}),
        (None, None, None, {"split": "x"}),
    ]
    assert (
        has_note(corpus, "no speaker ids")
        and has_note(corpus, "'x'")
        and has_note(corpus, "1, such as d.wav")
    )
    assert get_fields(read_corpus(root, subset="dev"), "path") == [(root / "a.wav",)]
    with pytest.raises(UsageError, match="choose from test, validation"):
        read_corpus(root, subset="train")


def test_merges_speaker_ids_with_leading_zeros(make_corpus):
    rows = "path,emotion,speaker\na.wav,sad,03\nb.wav,sad,3\nc.wav,sad,30\n"
    corpus = read_corpus(make_corpus("a.wav", "b.wav", "c.wav", files={"manifest.csv": rows}))
    assert get_fields(corpus, "speaker") == [("03",), ("03",), ("30",)]
    assert has_note(corpus, "3 and 03")


def test_manifest_overrides_filename_labels_and_keeps_corpus_name(make_corpus):
    rows = "path,emotion,speaker\n03a01Fa.wav,sad,3\n08a01Wa.wav,sad,someone\n"
    corpus = read_corpus(make_corpus("03a01Fa.wav", "08a01Wa.wav", files={"manifest.csv": rows}))
    assert get_fields(corpus, "corpus", "emotion", "speaker") == [
        ("emodb", "sad", "03"),
        ("emodb", "sad", "someone"),
    ]


def test_ignores_prediction_files(make_corpus):
    results = "file,start,end,emotion,confidence,uncertain\nsad/a.wav,0,1,happy,0.9,false\n"
    corpus = read_corpus(make_corpus("sad/a.wav", "angry/b.wav", files={"results.csv": results}))
    assert get_fields(corpus, "emotion") == [("angry",), ("sad",)]


def test_multiple_manifests_must_be_splits(make_corpus):
    root = make_corpus(
        "a.wav", "b.wav", files={"train.csv": "path,label\na.wav,sad", "dev.csv": "path,label\nb.wav,sad"}
    )
    assert get_fields(read_corpus(root), "split") == [("validation",), ("train",)]
    with pytest.raises(InputError, match="contains 3 clip lists"):
        read_corpus(make_corpus(files={"old.csv": "path,label\na.wav,angry"}))


def test_hugging_face_metadata_overrides_directories(make_corpus):
    line = json.dumps({"file_name": "sad/a.wav", "mood": "Joy", "text": "a\u2028b", "speaker_id": 7.0})
    root = make_corpus("x/train/sad/a.wav", "x/test/angry/b.wav", files={"x/train/metadata.jsonl": line})
    columns = {"audio_file_name": ["angry/b.wav"], "label": [1], "offset": [2.0], "duration": [0.5]}
    parquet.write_table(pa.table(columns), root / "x/test/metadata.parquet")
    corpus = read_corpus(root)
    assert (corpus.name, corpus.layout) == ("x", "Hugging Face audiofolder")
    assert get_fields(corpus, "emotion", "split", "speaker", "end") == [
        ("1", "test", None, 2.5),
        ("happy", "train", "7", None),
    ]
    assert has_note(corpus, "its column mood")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(",;\t"), st.lists(st.text('ab,;\t"\n é'), min_size=1, max_size=4))
def test_free_text_round_trips_with_any_delimiter(make_corpus, delimiter, texts):
    buffer = io.StringIO()
    rows = [["a.wav", "sad", start_s, text] for start_s, text in enumerate(texts)]
    csv.writer(buffer, delimiter=delimiter).writerows([["path", "emotion", "start", "text"], *rows])
    corpus = read_corpus(make_corpus("a.wav", files={"manifest.csv": buffer.getvalue()}))
    assert [clip.extra.get("text", "") for clip in corpus.utterances] == [text.strip() for text in texts]


def normalize_nfd(text):
    return unicodedata.normalize("NFD", text)


@pytest.mark.parametrize(("to_disk_form", "to_manifest_form"), [(normalize_nfd, str), (str, normalize_nfd)])
def test_resolves_paths_across_unicode_forms(make_corpus, to_disk_form, to_manifest_form):
    names = ["Grüße/é.wav", "Grüße/한.wav"]
    rows = f"path,emotion,speaker,fold\n{to_manifest_form(f'{names[0]},müde,Zoë,é')}\n{names[1]},müde,Zoë,é\n"
    root = make_corpus(*map(to_disk_form, names), files={"manifest.csv": rows})
    corpus = read_corpus(root := root.rename(root.with_name(to_disk_form("Köln"))))
    assert get_fields(corpus, "path", "emotion", "speaker", "fold", "corpus") == [
        (root / to_disk_form(name), "müde", "Zoë", "é", "Köln") for name in names
    ]
    assert corpus.skipped == corpus.notes == []


def test_merges_speaker_directories_across_unicode_forms(make_corpus):
    corpus = read_corpus(make_corpus("sad/Zoë/a.wav", normalize_nfd("angry/Zoë/b.wav"), "angry/Bo/c.wav"))
    assert set(get_fields(corpus, "speaker")) == {("Zoë",), ("Bo",)}


def test_normalizes_or_reports_label_typos(make_corpus):
    labels = ["Sad.", "\uff53\uff41\uff44", "sad\0", "tired", "tired."]
    rows = "path,emotion,start\n" + "".join(
        f"a.wav,{label},{start_s}\n" for start_s, label in enumerate(labels)
    )
    corpus = read_corpus(make_corpus("a.wav", files={"manifest.csv": rows}))
    assert get_fields(corpus, "emotion")[:3] == [("sad",)] * 3
    assert has_note(corpus, "tired and tired. are two classes")
