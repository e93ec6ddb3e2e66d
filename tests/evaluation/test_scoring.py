import json
import shutil
from pathlib import Path

import onnx
import pytest

from tonewise import InputError, UsageError
from tonewise.evaluation.scoring import evaluate
from tonewise.runtime.models.card import METADATA_KEY, ModelCard, TrainingData, compute_digest

OTHER_DATASET = TrainingData(
    "elsewhere", 9, speakers=[compute_digest(b"03")], recordings=[compute_digest(b"other audio")]
)
CLIP_NAMES = ["03a01Wa", "03a01Nc", "03a04Lc", "08a01Wa", "08a01Na", "08a01Lc"]


def save_constant_model(directory, *training_data):
    """The model always ranks sad first and angry second."""
    graph = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["" : 18]>
        fixed (float[1, samples] waveform) => (float[1, 3] probabilities, float[1, 1] embedding) {
            probabilities = Constant <value = float[1, 3] {0.3, 0.1, 0.6}> ()
            embedding = ReduceMean(waveform)
        }""")
    card = ModelCard(
        "fixed", "toy", ["angry", "neutral", "sad"], 0.5, 0.5, 8, training_data=list(training_data)
    )
    onnx.helper.set_model_props(graph, {METADATA_KEY: card.to_json()})
    onnx.save(graph, directory / "fixed.onnx")
    return directory / "fixed.onnx"


@pytest.fixture
def corpus(data, tmp_path):
    directory = tmp_path / "my-corpus"
    directory.mkdir()
    rows = ["path,emotion,speaker,split"]
    for index, name in enumerate(CLIP_NAMES):
        shutil.copyfile(data / "emodb" / "wav" / f"{name}.flac", directory / f"{index}.flac")
        emotion = {"W": "anger", "N": "neutral", "L": "bored"}[name[5]]
        rows.append(f"{index}.flac,{emotion},{name[:2]},{'train' if index < 3 else 'test'}")
    (directory / "manifest.csv").write_text("\n".join(rows) + "\n")
    return directory


def append_manifest_row(corpus, row):
    with (corpus / "manifest.csv").open("a") as file:
        file.write(row + "\n")


def test_scores_common_classes_and_counts_excluded_clips(corpus, tmp_path):
    run = evaluate(corpus, save_constant_model(tmp_path, OTHER_DATASET))
    assert (run.labels, run.figures["confusion"], run.ua) == (["angry", "neutral"], [[2, 0], [2, 0]], 0.5)
    assert run.predictions[0].confidence == pytest.approx(0.75, abs=1e-3)
    assert "among the 2 scored classes" in run.protocol
    assert "lists neither this corpus" in run.notes[0]
    assert "model lacks are excluded: bored (2)" in run.notes[1]
    assert "could not predict sad" in run.notes[2]
    assert run.speaker_independent  # Another corpus's speaker 03 is another person.


def test_open_set_counts_unscored_predictions_as_errors(corpus, tmp_path):
    run = evaluate(
        corpus, save_constant_model(tmp_path, OTHER_DATASET), open_set=True, labels=["Anger"], split="test"
    )
    assert (run.ua, run.figures["confusion"][0]) == (0, [0, 0, 1])
    assert "not requested are excluded: neutral (1)" in " ".join(run.notes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "dev"}, r"splits \(test, train\), got 'validation'"),
        ({"labels": ["bored", "angry"]}, r"classes of the model \(angry, neutral, sad\), got 'bored'"),
        ({"labels": ["sad", "angry"]}, r"classes of the corpus \(angry, bored, neutral\), got 'sad'"),
        ({"labels": ["angry"]}, "at least 2 classes"),
    ],
)
def test_rejects_invalid_split_or_labels(corpus, tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        evaluate(corpus, save_constant_model(tmp_path), **options)


def test_rejects_corpus_without_common_classes(corpus, tmp_path):
    (corpus / "manifest.csv").write_text("path,emotion\n0.flac,high\n1.flac,low\n")
    with pytest.raises(InputError, match=r"high, low.*--merge"):
        evaluate(corpus, save_constant_model(tmp_path))


@pytest.mark.parametrize("matched_by", ["name", "recordings"])
def test_reports_training_overlap_by_speaker(corpus, tmp_path, matched_by):
    datasets = {
        "name": TrainingData("My Corpus", 3, speakers=[compute_digest(b"03")]),
        "recordings": TrainingData(
            "old", 1, [compute_digest(b"renamed")], [compute_digest((corpus / "2.flac").read_bytes())]
        ),
    }
    path = save_constant_model(tmp_path, OTHER_DATASET, datasets[matched_by])
    full, test = evaluate(corpus, path), evaluate(corpus, path, split="test")
    assert all("trained on this corpus" in run.notes[0] for run in (full, test))
    assert "seen in training: 1 of 2" in full.notes[1]
    assert "seen in training: 0 of 1" in test.notes[1]
    assert (full.speaker_independent, test.speaker_independent) == (False, True)


def test_unverifiable_overlap_is_not_speaker_independent(corpus, tmp_path):
    assert not evaluate(corpus, save_constant_model(tmp_path)).speaker_independent
    assert not evaluate(
        corpus, save_constant_model(tmp_path, TrainingData("my-corpus", 3))
    ).speaker_independent
    (corpus / "manifest.csv").write_text("path,emotion\n0.flac,angry\n1.flac,neutral\n")
    assert not evaluate(corpus, save_constant_model(tmp_path, OTHER_DATASET)).speaker_independent


def test_command_counts_silence_as_error_and_skips_unreadable_clip(run, save, corpus, tmp_path):
    save(corpus / "silent.wav")
    (corpus / "broken.wav").write_text("not audio")
    append_manifest_row(corpus, "silent.wav,angry,03,train\nbroken.wav,angry,03,train")
    result = run(
        "evaluate --json r.json --report r.html --predictions r.csv --model",
        save_constant_model(tmp_path),
        corpus,
    )
    assert result.status == 1
    assert "broken.wav" in result.stderr_lines[-1]
    assert result.stdout.splitlines()[-1].startswith("UA 33.3%, WA 40.0%")
    assert "not speaker independent" in result.stdout.splitlines()[-1]
    record = json.loads(Path("r.json").read_text())
    assert (record["wa"], record["no_speech"], len(record["skipped"])) == (0.4, [1, 0], 1)
    assert len(Path("r.csv").read_text().splitlines()) == 6
    assert "broken.wav" in Path("r.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "outputs",
    [
        "--predictions my-corpus/manifest.csv",
        "--json my-corpus/0.flac",
        "--json fixed.onnx",
        "--json nowhere/r.json",
        "--json my-corpus",
        "--json same --report same",
    ],
)
def test_command_rejects_unsafe_output_before_scoring(run, corpus, tmp_path, outputs):
    result = run(f"evaluate {outputs} --model", save_constant_model(tmp_path), corpus)
    assert (result.status, result.stdout, len(result.stderr_lines)) == (2, "", 1)


def test_command_overwrites_earlier_results_in_corpus_directory(run, corpus, tmp_path):
    command = "evaluate my-corpus --json my-corpus/r.json --predictions my-corpus/r.csv --model"
    first, second = (run(command, save_constant_model(tmp_path)) for _ in range(2))
    assert first.status == 0
    assert second == first


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_failed_output_does_not_block_other_outputs(run, corpus, tmp_path):
    result = run(
        "evaluate --json /dev/full --predictions r.csv --model", save_constant_model(tmp_path), corpus
    )
    assert result.status == 1
    assert "/dev/full" in result.stderr_lines[0]
    assert "UA 50.0%" in result.stdout
    assert Path("r.csv").exists()
