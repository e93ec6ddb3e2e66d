"""Output failures of every command: a full disk, a closed pipe, and overwriting an input."""

import os
import resource
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.evaluation.samples import make_run
from tests.experiments.papers import builders
from tests.support.paths import REPOSITORY_ROOT

RECIPE_PATH = REPOSITORY_ROOT / "examples" / "my_recipe.py"
FAST_TRAINING_OPTIONS = "--threads 1 --set epochs=1 --set copies=0"


@pytest.fixture
def input_files(run, save, angry_clip, neutral_clip, recognizer):
    rows = ["path,emotion,speaker"]
    for speaker in range(2):
        for emotion, clip in {"angry": angry_clip, "neutral": neutral_clip}.items():
            rows.append(f"{save(f'corpus/{emotion}{speaker}.wav', clip).name},{emotion},{speaker}")
    Path("corpus/manifest.csv").write_text("\n".join(rows))
    save("a.wav", angry_clip), make_run().save("run.json"), make_run(draw=1, seed=1).save("other.json")


@contextmanager
def simulate_full_disk():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def read_contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_full_disk_keeps_output(run, command):
    first_result, original_contents = run(command), read_contents()
    with simulate_full_disk():
        status, _, stderr_lines = run(command)
    [error_message] = set(stderr_lines) - set(first_result.stderr_lines)
    assert (first_result.status, status) == (0, 1)
    assert error_message.startswith("tonewise: out") and error_message.endswith(
        ("File too large", "is the disk full?")
    )
    assert read_contents() == original_contents


@pytest.mark.parametrize(
    "command",
    [
        "analyze a.wav -o out.csv",
        "analyze a.wav --status out.csv",
        "analyze a.wav --format html -o out/",
        "analyze corpus -o out.csv",
        "features a.wav -o out.csv",
        "features a.wav -o out.npz",
        "export -o out.onnx",
        "evaluate corpus --json out.json",
        "evaluate corpus --predictions out.csv",
        "compare run.json --json out.json",
    ],
)
def test_full_disk_keeps_existing_output(run, input_files, command):
    assert_full_disk_keeps_output(run, command)


@pytest.mark.parametrize(
    "command",
    [
        f"train ../corpus --recipe {RECIPE_PATH} -o out.onnx",
        f"crossval ../corpus --recipe {RECIPE_PATH} --folds 2 --report out.html",
        "reproduce conformer-augru --corpus ../corpus --only no-attention --split random --folds 2 -o out",
    ],
    ids=lambda command: command.split()[0],
)
def test_full_disk_after_training_keeps_existing_output(run, tmp_path, monkeypatch, command):
    builders.write_synthetic_clips(builders.make_ravdess_layout(tmp_path / "corpus"))
    monkeypatch.setenv("TONEWISE_CACHE", str(tmp_path / "cache"))
    Path("work").mkdir(), monkeypatch.chdir("work")
    assert_full_disk_keeps_output(run, f"{command} {FAST_TRAINING_OPTIONS}")


def run_subprocess(command, stdout, *, unbuffered="", **options):
    process = subprocess.run(
        [sys.executable, "-m", "tonewise", *command.split()],
        input=Path("a.wav").read_bytes(),
        stdout=stdout,
        stderr=subprocess.PIPE,
        env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
        **options,
    )
    return process.returncode, process.stderr.decode()


STDOUT_COMMANDS = [
    "analyze corpus --threads 2",
    "listen -",
    "features a.wav",
    "info",
    "corpus corpus",
    "corpus corpus --json",
    "compare run.json",  # `evaluate`, `crossval` and `reproduce` print through the same code.
]


@pytest.mark.parametrize("command", STDOUT_COMMANDS)
def test_handles_closed_pipe_and_full_stdout(input_files, command):
    if command.startswith("analyze"):
        Path("corpus/manifest.csv").unlink()  # A skipped file would cause a notice on stderr.
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as closed_pipe, Path("/dev/full").open("w") as full_device:
        assert run_subprocess(command, closed_pipe) == (1, "")
        status, error_message = run_subprocess(command, full_device)
    assert (status, error_message.count("\n"), "No space left" in error_message) == (1, 1, True)


def test_closed_standard_stream_fails_only_if_used(input_files):
    def run_without_descriptor(descriptor, command):
        return run_subprocess(command, subprocess.DEVNULL, preexec_fn=lambda: os.close(descriptor))

    assert run_without_descriptor(1, "features a.wav -o a.csv") == (0, "")
    assert run_without_descriptor(1, "features a.wav") == (1, "tonewise: stdout: Bad file descriptor\n")
    assert run_without_descriptor(0, "features -") == (1, "tonewise: stdin: the file is empty\n")


def test_truncated_stdout_is_an_error(input_files):
    with Path("out.jsonl").open("w") as file, simulate_full_disk():
        result = run_subprocess(
            "analyze a.wav --whole --format jsonl --status /dev/null", file, unbuffered="1"
        )
    assert result == (1, "tonewise: stdout: File too large\n")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("export -o a.wav", "suffix of a recording"),
        ("export -o -", "instead of -"),
        ("analyze a.wav --status -", "instead of -"),
        ("evaluate corpus --json a.wav", "suffix of a recording"),
        ("evaluate corpus --report custom.onnx", "or a model"),
        ("crossval corpus --predictions corpus/manifest.csv", "part of the corpus"),
        ("crossval corpus/manifest.csv --json corpus/manifest.csv", "also read"),
        ("train corpus -o corpus/manifest.csv", "must end in .onnx"),
        ("compare --json run.json other.json", "contains a saved run"),
    ],
)
def test_rejects_destructive_output_path(run, input_files, command, message):
    original_contents = read_contents()
    status, stdout, [error_message] = run(command)
    assert (status, stdout, message in error_message) == (2, "", True)
    assert read_contents() == original_contents


@pytest.mark.parametrize(
    "command",
    [
        "export --whisper corpus -o out.onnx",
        "evaluate corpus --model a.wav --json out.json",
        "compare a.wav --json out.json",
        "train corpus --recipe missing.py -o out.onnx",
        "crossval corpus --folds 9 --json out.json",
    ],
)
def test_failed_run_keeps_existing_output(run, input_files, tmp_path_factory, monkeypatch, command):
    monkeypatch.setenv("TONEWISE_CACHE", str(tmp_path_factory.mktemp("cache")))
    Path(command.split()[-1]).write_text("previous")
    original_contents = read_contents()
    assert run(command).status in (1, 2)
    assert read_contents() == original_contents
