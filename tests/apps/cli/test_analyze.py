import csv
import io
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.apps.cli.conftest import ANALYZE_COMMAND
from tonewise.runtime.audio.recording import Recording
from tonewise.runtime.errors import InputError
from tonewise.runtime.models.registry import get_model_path


def test_matches_library_spans(run, save, recognizer, angry_clip, neutral_clip):
    path = save("call.wav", np.concatenate([neutral_clip, angry_clip]))
    result = run("analyze --format jsonl", path)
    assert (result.status, result.stderr_lines) == (0, [])
    assert result.records == [span.to_dict() for span in recognizer.timeline(str(path))]
    assert result.records[-1]["emotion"] == "angry"
    assert "share of the speech" in run("analyze call.wav").stdout


def test_reads_stdin(run, save, angry_clip, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(save("call.wav", angry_clip).read_bytes())))
    stdin_record, file_record = run("analyze - call.wav --whole --format jsonl").records
    assert stdin_record == file_record | {"file": "-"}


def test_reports_bad_inputs_and_continues(run, save, angry_clip):
    Path("directory").mkdir()
    Path("empty.wav").touch()
    Path("text.wav").write_text("not audio\n" * 50)
    Path("corrupt.wav").write_bytes(save("good.wav", angry_clip).read_bytes()[:30])
    bad_paths = ["directory", "empty.wav", "missing.wav", "text.wav", "corrupt.wav"]
    result = run("analyze --format json", *bad_paths[:3], "good.wav", *bad_paths[3:])
    assert result.status == 1
    assert [line.split(": ")[1] for line in result.stderr_lines] == bad_paths
    assert {span["file"] for span in json.loads(result.stdout)["spans"]} == {"good.wav"}


def test_thread_count_does_not_change_results(run, save, angry_clip, neutral_clip):
    for index in range(6):
        save(f"calls/{index}.wav", angry_clip if index % 2 else neutral_clip)
    save("calls/2-long.wav", np.pad(angry_clip, (0, 600_000)))  # Large enough to be given several threads.
    Path("calls/4-bad.wav").touch()
    single_threaded, multithreaded = (
        run(f"analyze calls --format jsonl --threads {threads}") for threads in (1, 2)
    )
    assert single_threaded == multithreaded
    assert len({span["file"] for span in multithreaded.records}) == 7


def test_whole_includes_silent_file_and_respects_labels(run, save, angry_clip):
    save("a.wav", angry_clip), save("b.wav")
    assert run("analyze a.wav b.wav --whole -o out.CSV --labels", "sad, happy")[:2] == (0, "")
    speech_row, silent_row = csv.DictReader(Path("out.CSV").read_text().splitlines())
    assert float(speech_row["p_sad"]) + float(speech_row["p_happy"]) == pytest.approx(1, abs=0.001)
    assert (silent_row["file"], silent_row["emotion"]) == ("b.wav", "")


def test_splits_channels(run, save, angry_clip, neutral_clip):
    save("call.wav", np.pad(neutral_clip, (8000, 0)), angry_clip, np.zeros(1))
    spans = run("analyze call.wav --split-channels --format jsonl").records
    assert [span["start"] for span in spans] == sorted(span["start"] for span in spans)
    assert {span["channel"] for span in spans if span["emotion"] == "angry"} == {1}
    rows = run("analyze call.wav --split-channels --summary --format jsonl").records
    assert [(row["channel"], row["speech"] > 0) for row in rows] == [(1, True), (0, True), (2, False)]


def test_summary_ranks_by_peak_probability(run, save, angry_clip, neutral_clip):
    save("calls/a.wav", neutral_clip), save("calls/b.wav", np.concatenate([neutral_clip] * 5 + [angry_clip]))
    first_row, second_row = run("analyze calls --summary --format jsonl").records
    assert (first_row["file"], second_row["file"]) == ("calls/b.wav", "calls/a.wav")
    assert first_row["moments"][0]["start"] > 5 * len(neutral_clip) / 16000
    assert (
        run("analyze calls/a.wav --summary --labels neutral,sad --format jsonl").records[0]["sort"] == "sad"
    )


def test_segments_keep_speaker_and_text(run, save, angry_clip, neutral_clip):
    save("call.wav", np.concatenate([neutral_clip, angry_clip])), save("other.wav", neutral_clip)
    boundary_s = round(len(neutral_clip) / 16000, 2)
    turns = [
        {"start": 0, "end": boundary_s, "speaker": "agent", "text": "Hello"},
        {"start": boundary_s, "end": boundary_s + 3, "speaker": "caller", "text": "Finally!"},
    ]
    Path("call.json").write_text(json.dumps({"segments": turns}))
    result = run("analyze call.wav other.wav --segments . --format jsonl")
    assert [{key: span[key] for key in turns[0]} for span in result.records] == turns
    assert result.records[1]["emotion"] == "angry"
    assert result.status == 1
    assert result.stderr_lines == ["tonewise: other.wav: . has no turns for recording ID other"]


def test_empty_transcript_gives_no_spans(run, save, angry_clip):
    save("call.wav", angry_clip), Path("call.srt").touch()
    assert run("analyze call.wav --segments . --format jsonl") == (0, "", [])


def test_failed_input_gets_no_output_file(run, save, angry_clip):
    save("in/call.wav", angry_clip), Path("in/bad.wav").touch()
    assert run("analyze in --format vtt -o out").status == 1
    assert list(Path("out").iterdir()) == [Path("out/call.vtt")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--format xml", "got xml"),
        ("b.wav --format vtt", "-o DIRECTORY"),
        ("b.wav -o out.TextGrid", "-o DIRECTORY"),
        ("--summary --format rttm", "cannot be written as rttm"),
        ("--summary -o out/", "is a directory"),
        ("--summary --sort bored", "got 'bored'"),
        ("--sort sad", "sort requires"),
        ("--whole --segments a.rttm", "mutually exclusive"),
        ("--labels angry,bored", "bored"),
        ("-o missing/out.csv", "no directory"),
        ("-o a.rttm/ --format csv", "no directory"),
        ("-o b.wav", "suffix of a recording"),
        ("-o link.csv", "also read"),
        ("-o a.rttm --segments a.rttm", "also read"),
        ("-o . --format rttm --segments .", "also read"),
        ("-o custom --model custom", "also read"),
        ("-o custom --baseline custom", "also read"),
        ("--status link.csv", "also read"),
        ("--status b.wav", "suffix of a recording"),
        ("--status out.csv -o out.csv", "two outputs"),
    ],
)
def test_rejects_invalid_usage_without_writing(run, save, arguments, message):
    Path("link.csv").symlink_to(save("a.wav")), save("b.wav"), save("custom")
    Path("a.rttm").write_text("SPEAKER a 1 0 1 <NA> <NA> ann <NA> <NA>\n")
    original_contents = {path: path.read_bytes() for path in Path().iterdir()}
    status, stdout, [error_line] = run(f"analyze a.wav {arguments}")
    assert (status, stdout) == (2, "")
    assert message in error_line
    assert {path: path.read_bytes() for path in Path().iterdir()} == original_contents


@pytest.mark.parametrize("name", ["out.json", "out.vtt"])
def test_failed_run_keeps_existing_output(run, save, name):
    Path(name).write_text("previous")
    assert run("analyze missing.wav -o", name).status == 1
    assert [path.read_text() for path in Path().iterdir()] == ["previous"]
    assert run("analyze -o", name, save("good.wav")).status == 0
    assert Path(name).read_text() != "previous"


def test_partial_result_does_not_replace_existing_output(run, save, angry_clip, monkeypatch):
    def read_corrupt_blocks(self, **options):
        yield np.pad(angry_clip, (0, 48000))[None]
        raise InputError("call.wav: corrupt")

    monkeypatch.setattr(Recording, "read_blocks", read_corrupt_blocks)
    assert run("analyze call.wav -o out.jsonl") == (1, "", ["tonewise: call.wav: corrupt"])
    assert '"emotion": "angry"' in Path("out.jsonl").read_text()
    Path("out.jsonl").write_text("previous")
    assert run("analyze call.wav -o out.jsonl").status == 1
    assert Path("out.jsonl").read_text() == "previous"


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_removes_temporary_file(tmp_path, recognizer, signal_number):
    os.mkfifo(pipe := tmp_path / "live.wav")
    command = [*ANALYZE_COMMAND, pipe, "-o", tmp_path / "out.csv"]
    with (
        subprocess.Popen(
            command, stderr=subprocess.PIPE, preexec_fn=lambda: signal.signal(signal_number, signal.SIG_DFL)
        ) as process,
        pipe.open("wb"),
    ):  # Opening the pipe blocks until the command reads it.
        process.send_signal(signal_number)
        assert (process.wait(), process.stderr.read()) == (128 + signal_number, b"")
    assert list(tmp_path.iterdir()) == [pipe]


def test_exported_model_works_with_analyze_and_info(run, save, angry_clip):
    save("call.wav", angry_clip)
    assert run("export -o custom.onnx")[:2] == (0, "")
    assert Path("custom.onnx").read_bytes() == get_model_path().read_bytes()
    assert run("analyze call.wav --model custom.onnx") == run("analyze call.wav")
    assert run("info custom.onnx --json") == run("info --json")
    assert run("export -o missing/custom.onnx").status == 2


def test_info_omits_digests(run, recognizer):
    card, text, fields = recognizer.card, run("info").stdout, run("info --json").stdout
    assert all(name in text for name in [*card.labels, *(corpus.name for corpus in card.training_data)])
    assert json.loads(fields)["labels"] == card.labels
    assert "default" in json.loads(fields)["recipes"]
    assert card.training_data[0].recordings[0] not in text + fields
    Path("foreign.onnx").write_text("not a model")
    status, _, [error_line] = run("info foreign.onnx")
    assert (status, "foreign.onnx" in error_line) == (1, True)


@pytest.mark.parametrize(
    ("command", "missing_module", "extra"),
    [
        ("evaluate .", "scipy", "evaluate"),
        ("crossval .", "scipy", "train"),
        ("crossval .", "pydantic", "train"),
    ],
)
def test_missing_module_error_names_extra(run, monkeypatch, command, missing_module, extra):
    def load_corpus(*arguments):
        raise ModuleNotFoundError(name=missing_module)

    monkeypatch.setattr(f"tonewise.apps.cli.commands.{command.split()[0]}.load_corpus", load_corpus)
    status, _, [error_line] = run(command)
    assert (status, error_line.endswith(f"pip install '.[{extra}]'")) == (1, True)


def test_single_clip_imports_no_optional_modules(save, recognizer):
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    process = subprocess.run(
        [*ANALYZE_COMMAND, save("a.wav")], env=environment, capture_output=True, text=True
    )
    imported_modules = {line.split("|")[-1].strip() for line in process.stderr.splitlines()}
    assert "onnxruntime" in imported_modules
    assert not imported_modules & {"huggingface_hub", "onnx", "rich.progress", "torch"}
    assert not imported_modules & {"multiprocessing", "ray", "sqlite3"}  # Only batches need these.
