from pathlib import Path

import numpy as np
import pytest

from tonewise import Turn


@pytest.fixture
def call_path(run, save, angry_clip, neutral_clip):
    """A stereo recording with one turn each for ann and bob. Also writes the enrollment audio."""
    (
        save("enrollment.wav", np.concatenate([neutral_clip] * 2)),
        save("half.wav", neutral_clip),
        save("silence.wav"),
    )
    Path("call.rttm").write_text(
        "SPEAKER call 1 0 2 <NA> <NA> ann <NA> <NA>\nSPEAKER call 1 0.5 2 <NA> <NA> bob <NA> <NA>\n"
    )
    return save("call.wav", angry_clip, angry_clip).name


def to_dicts(spans):
    return [span.to_dict() for span in spans]


def test_pools_baseline_recordings(run, call_path, recognizer):
    enrolled = recognizer.for_speaker(["enrollment.wav", "half.wav"])
    result = run("analyze call.wav half.wav --baseline enrollment.wav --baseline half.wav --format jsonl")
    assert result.records == to_dicts([*enrolled.timeline(call_path), *enrolled.timeline("half.wav")])
    assert result.records != run("analyze call.wav half.wav --format jsonl").records


def test_applies_baseline_to_one_speaker(run, call_path, recognizer):
    ann, bob = run(
        "analyze call.wav --segments call.rttm --baseline bob=enrollment.wav --format jsonl"
    ).records
    turns = [Turn(0, 2, "ann"), Turn(0.5, 2.5, "bob")]
    assert ann == to_dicts(recognizer.timeline(call_path, turns=turns))[0]
    assert bob == to_dicts(recognizer.for_speaker("enrollment.wav").timeline(call_path, turns=turns))[1]


def test_applies_baseline_to_one_channel(run, call_path):
    command = "analyze call.wav --split-channels --whole --format jsonl"
    without_baseline, both_channels, one_channel = (
        run(f"{command} {option}").records
        for option in ("", "--baseline enrollment.wav", "--baseline 1=enrollment.wav")
    )
    assert one_channel == [without_baseline[0], both_channels[1]] != without_baseline


def test_existing_path_with_equals_sign_is_a_file(run, call_path):
    Path("bob=enrollment.wav").write_bytes(Path("enrollment.wav").read_bytes())
    command = "analyze call.wav --segments call.rttm --format jsonl --baseline"
    assert (
        run(command, "bob=enrollment.wav")
        == run(command, "enrollment.wav")
        != run(command, "ann=enrollment.wav")
    )


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("bob=enrollment.wav", 2, "with --segments"),
        ("1=enrollment.wav", 2, "--split-channels"),
        ("bob=enrollment.wav --split-channels", 2, "with --segments"),
        ("bob= --segments call.rttm", 2, "WHO=AUDIO"),
        ("eve=enrollment.wav --segments call.rttm", 2, "no speaker eve; their speakers are: ann, bob"),
        ("2=enrollment.wav --split-channels", 1, "call.wav: has no channel 2"),
        ("missing.wav", 1, "missing.wav: No such file"),
        ("silence.wav", 1, "silence.wav: no speech detected"),
    ],
)
def test_rejects_inapplicable_baseline(run, call_path, options, status, message):
    result = run(f"analyze call.wav --format jsonl --baseline {options}")
    assert (result.status, result.stdout) == (status, "")
    assert message in result.stderr_lines[0]
