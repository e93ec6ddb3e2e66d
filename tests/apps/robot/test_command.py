import json
import os
import signal
import subprocess
import sys
import time

import pytest

from tests.support.waiting import wait_until
from tonewise.apps.robot.address import Address
from tonewise.apps.robot.reactions import DEFAULT_REACTIONS_PATH
from tonewise.runtime.errors import UsageError


@pytest.fixture
def start_command(exit_stack):
    def start_command(*arguments):
        command = [sys.executable, "-m", "tonewise", "robot", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = exit_stack.enter_context(subprocess.Popen(command, text=True, process_group=0, **pipes))
        exit_stack.callback(process.kill)
        return process

    return start_command


def test_simulation_reacts_to_custom_class_and_exits(
    qi, start_command, clip_paths, recognizer, save_model_with_card, tmp_path
):
    labels = [label.replace("angry", "Very_cross") for label in recognizer.labels]
    (reactions_path := tmp_path / "custom.toml").write_text('[other]\nsay = "{name}, you sound {emotion}."')
    options = ["--format", "jsonl", "--model", save_model_with_card(labels=labels)]
    process = start_command("--simulate", clip_paths["angry"], "--reactions", reactions_path, *options)
    stdout, stderr = process.communicate(timeout=60)
    assert process.returncode == 0, stderr
    [event] = map(json.loads, stdout.splitlines())
    assert (event["emotion"], event["reaction"]) == ("Very_cross", "other")
    assert event["said"] == "Alex, you sound Very cross."
    [span] = recognizer.timeline(clip_paths["angry"])
    assert (event["start"], event["end"]) == pytest.approx((span.start, span.end), abs=0.2)


def test_sigint_during_gesture_restores_state(start_simulator, start_command, clip_paths, tmp_path):
    (reactions_path := tmp_path / "custom.toml").write_text(f'[angry]\nsay = "{"On and on. " * 18}"')
    nao = start_simulator()
    nao.play_recording(clip_paths["angry"])
    process = start_command(nao.address, "--reactions", reactions_path, "--timeout", 20)
    assert "angry: turns to Alex 40° left, eyes #00ffff, spread_hands" in process.stdout.readline()
    wait_until(lambda: nao.get_state()["angles"]["LHand"] > 0.6)
    nao.process.send_signal(signal.SIGSTOP)  # Makes the repeated signals arrive during restoration.
    for _ in range(3):
        os.killpg(process.pid, signal.SIGINT)
        time.sleep(0.1)
    nao.process.send_signal(signal.SIGCONT)
    _, stderr = process.communicate(timeout=60)
    assert process.returncode == 0, stderr
    wait_until(lambda: nao.get_calls("ALTextToSpeech.stopAll"))
    nao.assert_restored()


def test_reports_errors_on_one_line(start_simulator, start_command, tmp_path):
    (text_path := tmp_path / "notes.wav").write_text("not audio")
    nao = start_simulator(missing_services=["ALAudioDevice"])
    cases = [
        (start_command(), 2, "--simulate AUDIO"),
        (start_command("--simulate", tmp_path / "missing.wav"), 1, "missing.wav: no such file"),
        (start_command("--simulate", text_path), 1, "notes.wav"),
        (start_command(nao.address), 1, "the robot has no service ALAudioDevice"),
    ]
    for process, expected_status, expected_message in cases:
        stdout, stderr = process.communicate(timeout=60)
        [error_line] = [line for line in stderr.splitlines() if "listening through" not in line]
        assert (process.returncode, stdout) == (expected_status, "")
        assert expected_message in error_line
    nao.assert_restored()

    nao.process.send_signal(signal.SIGSTOP)
    process = start_command(nao.address, "--timeout", 1)
    assert "cannot connect" in process.communicate(timeout=60)[1]
    assert process.returncode == 1


def test_prints_default_reactions(start_command):
    expected = DEFAULT_REACTIONS_PATH.read_text()
    assert start_command("--print-reactions").communicate(timeout=60) == (expected, "")


@pytest.mark.parametrize("text", ["nao.local", "nao.local:9559", " tcp://NAO.local:9559/", "tcp://nao.local"])
def test_address_scheme_and_port_are_optional(text):
    assert str(Address.parse(text)) == "tcp://nao.local:9559"


@pytest.mark.parametrize(
    "text", ["", "http://nao", "tcp://nao:port", "nao:99999", "a..b", "clips/a.wav", "[::1]"]
)
def test_rejects_invalid_address(text):
    with pytest.raises(UsageError, match="tcp://HOST:PORT"):
        Address.parse(text)
