# ruff: noqa: F811 (parameters shadow the imported fixtures)
import json
import os
import pty
import re
import signal
import subprocess
import sys

import numpy as np
import pytest

from tests.support.speech import (  # noqa: F401
    EMOTIONS,
    call_samples,
    encode_audio,
    encode_wav,
    enrollment_samples,
    expected_spans,
    strip_source_fields,
)

LISTEN_COMMAND = [sys.executable, "-m", "tonewise", "listen"]


def run_listen(*arguments, stdin=b"", **options):
    command = [*LISTEN_COMMAND, *arguments]
    return subprocess.run(command, input=stdin, capture_output=True, timeout=60, **options)


def parse_final_spans(lines):
    return strip_source_fields(record for record in map(json.loads, lines) if not record["provisional"])


@pytest.fixture
def make_alsa_environment(tmp_path):
    """Builds environment variables under which ALSA has only the devices of the given configuration."""
    try:
        import sounddevice  # noqa: F401
    except OSError:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PortAudio is not installed")
    if sys.platform != "linux":
        pytest.skip("the simulated microphone requires ALSA")

    def make_environment(configuration):
        # PortAudio aborts unless at least one device is defined, even an unusable one.
        (tmp_path / "alsa.conf").write_text(f"{configuration} pcm.unplugged {{ type empty slave.pcm none }}")
        return os.environ | {"ALSA_CONFIG_PATH": str(tmp_path / "alsa.conf")}

    return make_environment


def test_stdin_matches_python_api(call_samples, expected_spans):
    process = run_listen("-", stdin=call_samples.tobytes())
    assert (process.returncode, process.stderr) == (0, b"")
    assert parse_final_spans(process.stdout.splitlines()) == expected_spans
    assert b'"provisional": true' in process.stdout


def test_wav_header_sets_sample_rate_and_channels(call_samples, recognizer):
    wav = encode_wav(*[call_samples.repeat(2)] * 2, rate=32000)
    process = run_listen("-", "--final-only", "--labels", "angry, sad", stdin=wav)
    spans = recognizer.among(["angry", "sad"]).timeline(wav)
    assert strip_source_fields(map(json.loads, process.stdout.splitlines())) == strip_source_fields(spans)


def test_mulaw_input_with_enrollment(call_samples, enrollment_samples, recognizer, tmp_path):
    (tmp_path / "hello.wav").write_bytes(encode_wav(enrollment_samples))
    options = ["--encoding", "mulaw", "--sample-rate", "8000", "--baseline", tmp_path / "hello.wav"]
    process = run_listen("-", *options, stdin=encode_audio(call_samples, "mulaw", "pcm_mulaw", 8000))
    enrolled = recognizer.for_speaker(encode_wav(enrollment_samples))
    spans = enrolled.timeline(encode_audio(call_samples, "wav", "pcm_mulaw", 8000))
    assert parse_final_spans(process.stdout.splitlines()) == strip_source_fields(spans)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_flushes_last_span(call_samples, expected_spans, signal_number):
    angry_start = expected_spans[1]["start"]
    with subprocess.Popen([*LISTEN_COMMAND, "-"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(call_samples[: round((angry_start + 2) * 16000)].tobytes())
        process.stdin.flush()
        next(line for line in process.stdout if json.loads(line)["start"] == angry_start)
        process.send_signal(signal_number)  # During an utterance, with the pipe still open.
        [last_span] = parse_final_spans(process.stdout)
        assert process.wait(10) == 0
    assert (last_span["start"], last_span["emotion"]) == (angry_start, "angry")


def test_shows_live_view_on_terminal(call_samples):
    master_fd, terminal_fd = pty.openpty()
    options = {"stdin": subprocess.PIPE, "stdout": terminal_fd, "env": os.environ | {"TERM": "xterm"}}
    with subprocess.Popen([*LISTEN_COMMAND, "-"], **options) as process:
        process.stdin.write(call_samples[:60_000].tobytes())
        process.stdin.flush()
        output = b""
        while b"provisional" not in output:
            output += os.read(master_fd, 4096)
        process.communicate(call_samples[60_000:].tobytes())
        os.write(terminal_fd, b"END OF OUTPUT")
        while b"END OF OUTPUT" not in output:
            output += os.read(master_fd, 4096)
    os.close(master_fd)
    os.close(terminal_fd)
    text = re.sub(r"\x1b\[[\d;?]*\w", "", output.decode())
    assert re.findall(r"0:\d\d\.\d +0:\d\d\.\d +(\w+)", text) == EMOTIONS
    assert "▮" in text


def test_lists_selects_and_reads_microphone(make_alsa_environment, call_samples, expected_spans, tmp_path):
    (tmp_path / "input.raw").write_bytes(np.pad(call_samples, (0, 16000)).tobytes())
    device = f'type file slave.pcm {{ type null }} file "/dev/null" infile "{tmp_path}/input.raw"'
    environment = make_alsa_environment(f"pcm.studio {{ {device} }}")
    assert b"studio" in run_listen("--list-devices", env=environment).stdout
    failed_process = run_listen("--device", "kitchen", env=environment)
    assert (failed_process.returncode, failed_process.stderr.count(b"\n")) == (1, 1)
    assert b"--list-devices" in failed_process.stderr

    command = [*LISTEN_COMMAND, "--device", "stud", "--sample-rate", "16000", "--final-only"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
        lines = [process.stdout.readline() for _ in expected_spans]
        process.send_signal(signal.SIGINT)
        assert process.wait(10) == 0
    assert parse_final_spans(lines) == expected_spans


def test_missing_microphone_reports_remedy(make_alsa_environment):
    process = run_listen(env=make_alsa_environment(""))
    assert process.returncode == 1
    assert re.fullmatch(rb"tonewise: no microphone .* listen -\n", process.stderr)


@pytest.mark.parametrize(
    ("exception", "remedy"),
    [("OSError()", b"libportaudio2"), ("ModuleNotFoundError(name='sounddevice')", b"pip install '.[mic]'")],
)
def test_missing_library_reports_remedy(tmp_path, exception, remedy):
    (tmp_path / "sounddevice.py").write_text(f"raise {exception}")
    process = run_listen("--list-devices", cwd=tmp_path)
    assert (process.returncode, process.stderr.count(b"\n")) == (1, 1)
    assert remedy in process.stderr
