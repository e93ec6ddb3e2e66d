import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.support.faults import FaultyRecognizer
from tonewise import (
    AnalysisOptions,
    ModelError,
    Recognizer,
    UsageError,
    analyze_file,
    analyze_files,
    read_turns,
)
from tonewise.batch.journal import open_journal


@pytest.fixture
def call_paths(save, angry_clip, neutral_clip, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("calls/a.wav", angry_clip), save("calls/b.wav", neutral_clip), save("calls/c.wav", angry_clip)
    return ["calls/a.wav", "calls/b.wav", "calls/c.wav"]


def test_yields_results_and_failures_in_input_order(call_paths, recognizer, capfd):
    Path("empty").mkdir()
    analyses = list(analyze_files(["missing.wav", Path("calls"), "empty"], recognizer=recognizer))
    assert [analysis.file for analysis in analyses] == ["missing.wav", *call_paths, "empty"]
    assert [analysis.spans for analysis in analyses[1:4]] == [
        list(recognizer.timeline(path)) for path in call_paths
    ]
    assert [analysis.error_message for analysis in analyses] == [
        "missing.wav: No such file or directory",
        *[None] * 3,
        "empty: no audio files in this directory",
    ]
    assert capfd.readouterr() == ("", "")


def test_runs_from_script_without_main_guard(call_paths):
    Path("script.py").write_text(
        "import tonewise\nprint('start')\nprint(*(item.name for item in tonewise.analyze_files('calls')))\n"
        "unfinished = tonewise.analyze_files('calls')\nnext(unfinished)\n"
    )
    process = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, timeout=120)
    assert (process.returncode, process.stdout, process.stderr) == (0, "start\na b c\n", "")


def test_workers_start_on_iteration_and_stop_on_close(call_paths, recognizer):
    existing_children = set(psutil.Process().children())
    analyses = analyze_files("calls", recognizer=recognizer)
    assert set(psutil.Process().children()) <= existing_children
    next(analyses)
    [worker] = set(psutil.Process().children()) - existing_children
    analyses.close()
    assert not worker.is_running()


def test_isolates_decoder_faults(call_paths, tmp_path):
    for fault in ("crash", "error", "hang"):
        Path(f"{fault}.wav").write_text(fault)
    recognizer = FaultyRecognizer(tmp_path / "faults.log", threads=2)
    paths = ["crash.wav", "error.wav", "hang.wav", call_paths[0]]
    crashed, raised, hung, valid = analyze_files(paths, recognizer=recognizer, timeout_s=2)
    assert "crashed the decoder" in crashed.error_message
    assert "MemoryError" in raised.error_message
    assert "no progress for 2 s" in hung.error_message
    assert (valid.error_message, valid.spans[0].emotion) == (None, "angry")


def test_options_and_segments_match_analyze_file(call_paths, recognizer):
    Path("a.json").write_text(json.dumps([{"start": 0, "end": 2, "speaker": "ann"}]))
    options = AnalysisOptions(labels=["sad", "angry"], baselines={"ann": [call_paths[1]] * 2})
    [turns] = read_turns(Path("a.json")).values()
    expected = analyze_file(call_paths[0], options, recognizer=recognizer, turns=turns)
    [actual] = analyze_files(call_paths[0], options, recognizer=recognizer, segments="a.json")
    assert (actual.spans, actual.duration_s) == (expected.spans, expected.duration_s)
    assert (actual.spans[0].speaker, set(actual.spans[0].probabilities)) == ("ann", {"sad", "angry"})


def test_resumes_from_journal(call_paths, recognizer):
    with suppress(KeyboardInterrupt), open_journal("out.csv") as journal:
        next(analyze_files("calls", recognizer=recognizer, journal=journal))
        raise KeyboardInterrupt
    resume_counts, progress_calls = [], []
    with open_journal("out.csv") as journal:
        analyses = analyze_files(
            "calls",
            recognizer=recognizer,
            journal=journal,
            on_resume=lambda *counts: resume_counts.append(counts),
            progress=lambda *arguments: progress_calls.append(arguments),
        )
        assert [analysis.file for analysis in analyses] == call_paths
    assert (resume_counts, progress_calls[-1]) == ([(1, 3)], ("Files", 3, 3))
    assert not list(Path().glob(".*journal*"))


def test_raises_if_worker_cannot_load_model(call_paths, recognizer):
    Path("model.onnx").write_bytes(recognizer.classifier.model.path.read_bytes())
    analyses = analyze_files("calls", recognizer=Recognizer("model.onnx", threads=1))
    Path("model.onnx").unlink()
    with pytest.raises(ModelError, match=r"model\.onnx"):
        next(analyses)


def test_empty_path_list_yields_nothing(recognizer):
    assert list(analyze_files([], recognizer=recognizer)) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"paths": b"RIFF"}, "got bytes"),
        ({"timeout_s": 0}, "timeout_s must be"),
        ({"options": AnalysisOptions(whole=True), "segments": "a.rttm"}, "mutually exclusive"),
        ({"options": AnalysisOptions(baselines={"ann": "a.wav"})}, "no speaker ann"),
    ],
)
def test_validates_arguments_at_call(recognizer, arguments, message):
    with pytest.raises(UsageError, match=message):
        analyze_files(**{"paths": "a.wav", **arguments}, recognizer=recognizer)


def test_import_does_not_load_batch_modules():
    code = "import sys, tonewise; print([name for name in sys.modules if name.startswith('tonewise.batch')])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
