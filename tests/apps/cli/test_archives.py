"""Batches from the command line: worker failures, resuming, and the status file."""

import csv
import os
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from tests.apps.cli.conftest import ANALYZE_COMMAND
from tests.support.faults import crash_process, hang_process, raise_memory_error
from tests.support.waiting import wait_until
from tonewise.runtime.audio.recording import Recording


@pytest.fixture
def call_paths(save, angry_clip, neutral_clip, recognizer):
    return [save(f"calls/{index}.wav", angry_clip if index % 2 else neutral_clip) for index in range(5)]


@pytest.fixture
def install_open_hook(monkeypatch):
    """Install a hook that receives each recording's name, in the process that opens it."""
    read_blocks = Recording.read_blocks

    def install_hook(hook):
        monkeypatch.setattr(
            Recording, "read_blocks", lambda self, **options: hook(self.name) or read_blocks(self, **options)
        )

    return install_hook


@pytest.fixture
def get_opened_files(install_open_hook, tmp_path_factory):
    (log_path := tmp_path_factory.mktemp("log") / "opened").touch()

    def log_name(name):
        with log_path.open("a") as file:
            print(name, file=file)

    install_open_hook(log_name)
    return lambda: sorted(log_path.read_text().split())


@contextmanager
def start_blocked_run(*options):
    """Start a run that completes files 0 to 2 and an empty one, then blocks on a named pipe."""
    Path("calls/1-bad.wav").touch()
    os.mkfifo("pipe")
    (link := Path("calls/2x.wav")).symlink_to("../pipe")
    command = [*ANALYZE_COMMAND, "calls", "--threads", "1", *options]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process, Path("pipe").open("wb"):
        assert process.poll() is None
        workers = psutil.Process(process.pid).children()
        # The next task is submitted just before the last result is stored.
        wait_until(lambda: psutil.Process(process.pid).status() == psutil.STATUS_SLEEPING)
        try:
            yield process
        finally:
            process.kill()
        wait_until(lambda: not any(map(is_alive, workers)))
    link.unlink(), Path("pipe").unlink()


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def read_contents(directory):
    return {path.relative_to(directory): path.read_bytes() for path in Path(directory).rglob("*")}


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.parametrize("output", ["{}/spans.csv", "{}/ --format vtt"])
def test_killed_run_resumes(run, call_paths, get_opened_files, output, signal_number):
    Path("out").mkdir(), Path("uninterrupted").mkdir()
    with start_blocked_run("-o", *output.format("out").split()) as process:
        process.send_signal(signal_number)
        process.wait()
    assert not Path("out/spans.csv").exists()
    journals = list(Path("out").glob(".*journal*"))
    assert journals and all(path.stat().st_mode & 0o077 == 0 for path in journals)

    resumed = run(f"analyze calls -o {output.format('out')}")
    assert get_opened_files() == ["calls/1-bad.wav", "calls/3.wav", "calls/4.wav"]
    assert (resumed.status, resumed.stderr_lines[0]) == (
        1,
        "tonewise: resuming: 3 of 6 files are already complete",
    )
    run(f"analyze calls -o {output.format('uninterrupted')}")
    assert read_contents("out") == read_contents("uninterrupted")
    assert not list(Path("out").glob(".*"))


def test_resume_reanalyzes_changed_file(run, call_paths, get_opened_files, save, neutral_clip):
    with start_blocked_run("-o", "out.jsonl"):
        pass
    save("calls/1.wav", neutral_clip), call_paths[0].unlink()
    run("analyze calls -o out.jsonl")
    assert get_opened_files() == ["calls/1-bad.wav", "calls/1.wav", "calls/3.wav", "calls/4.wav"]
    assert Path("out.jsonl").read_text() == run("analyze calls --format jsonl").stdout


@pytest.mark.parametrize(
    "option", ["--whole", "--labels sad,happy", "--model other.onnx", "--no-self-baseline"]
)
def test_changed_settings_invalidate_journal(run, call_paths, get_opened_files, option):
    run("export -o other.onnx")
    with Path("other.onnx").open("ab") as model:
        model.write(b"\x32\x01x")  # ModelProto.doc_string.
    with start_blocked_run("-o", "out.jsonl"):
        pass
    run(f"analyze calls -o out.jsonl {option}")
    assert len(get_opened_files()) == 6


def test_rejects_concurrent_run_on_same_output(run, call_paths):
    with start_blocked_run("-o", "out.csv"):
        assert run("analyze calls -o out.csv") == (2, "", ["tonewise: out.csv: another run is writing it"])
    assert "resuming: 3" in run("analyze calls -o out.csv").stderr_lines[0]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (crash_process, "crashed the decoder"),
        (hang_process, "no progress for 2 s"),
        (raise_memory_error, "MemoryError"),
    ],
)
def test_decoder_fault_fails_only_its_file(run, call_paths, install_open_hook, fault, message):
    expected = [span for span in run("analyze calls --format jsonl").records if span["file"] != "calls/1.wav"]
    install_open_hook(lambda name: name == "calls/1.wav" and fault())
    result = run("analyze calls --format jsonl --threads 2 --timeout 2")
    [error_line] = result.stderr_lines
    assert (result.status, result.records) == (1, expected)
    assert error_line.startswith("tonewise: calls/1.wav: ") and message in error_line


def test_retries_file_after_worker_crash(run, call_paths, install_open_hook):
    expected, marker_path = run("analyze calls --format jsonl"), Path("crash_once")
    marker_path.touch()
    install_open_hook(
        lambda name: (
            name == "calls/1.wav" and marker_path.exists() and (marker_path.unlink() or crash_process())
        )
    )
    assert run("analyze calls --format jsonl") == expected
    assert not marker_path.exists()


def test_slow_progress_does_not_time_out(run, call_paths, monkeypatch):
    read_blocks = Recording.read_blocks

    def read_blocks_slowly(self, **options):
        for block in read_blocks(self, **options):
            for offset in range(0, block.shape[1], 4000):
                time.sleep(0.25 * (self.name == "calls/1.wav"))
                yield block[:, offset : offset + 4000]

    monkeypatch.setattr(Recording, "read_blocks", read_blocks_slowly)
    assert run("analyze calls --timeout 2").status == 0


@pytest.mark.parametrize("option", ["", "--whole", "--summary"])
def test_status_file_lists_done_silent_and_failed(run, save, angry_clip, option):
    save("calls/=a.wav", angry_clip), save("calls/b.wav"), Path(os.fsdecode(b"calls/c\xff.wav")).touch()
    result = run(f"analyze calls --status status.csv {option}")
    rows = list(csv.DictReader(Path("status.csv").read_text().splitlines()))
    assert [row["status"] for row in rows] == ["done", "silent", "failed"]
    assert (rows[1]["duration"], rows[2]["problem"][-17:]) == ("0.5", "the file is empty")
    assert ("tonewise: calls/b.wav: silent" in result.stderr_lines) == (option != "--whole")


@pytest.mark.parametrize(("key", "expected_count"), [("0=", 3), ("", 6)])
def test_resume_requires_same_baseline_key(
    run, call_paths, get_opened_files, save, neutral_clip, key, expected_count
):
    save("enrollment.wav", [*neutral_clip, *neutral_clip])
    with start_blocked_run("-o", "out.jsonl", "--split-channels", "--baseline", "0=enrollment.wav"):
        pass
    run(f"analyze calls -o out.jsonl --split-channels --baseline {key}enrollment.wav")
    assert sum(name.startswith("calls/") for name in get_opened_files()) == expected_count
