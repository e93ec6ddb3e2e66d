"""Spans of fixed recordings. After an intended change, rewrite them with UPDATE_GOLDEN=1."""

import json
import os
from pathlib import Path

import pytest

from tests.compatibility.cli import run_cli

GOLDEN_DIRECTORY = Path(__file__).with_name("golden")
PROBABILITY_TOLERANCE = 0.03  # int8 activations round differently on other CPUs.

# Paths are relative to the parent of the data directory.
CASES = {
    "meeting": "data/meetings/trn03.opus",
    "call": "data/calls/audio/c6b9b0802f0248c7-agent.opus --no-self-baseline",
    "split_channels": "data/emodb/wav/08b02Tc.flac --split-channels --labels sad,neutral",
    "turns": "data/meetings/trn04.opus --segments data/meetings/speech.rttm",
    "baseline": "cases/audio/speech.wav --baseline data/emodb/wav/03b03Nb.flac",
    "whole": "data/emodb/wav/03a01Wa.flac --whole",
    "released_skipgcngat": "cases/audio/speech.wav --model released/skipgcngat.onnx",
}


@pytest.mark.parametrize("case", CASES)
def test_spans_match_golden_file(case, data):
    output = run_cli("analyze", *CASES[case].split(), "--format", "jsonl", cwd=data.parent)
    path = GOLDEN_DIRECTORY / f"{case}.jsonl"
    if os.environ.get("UPDATE_GOLDEN"):
        path.write_text(output, "utf-8")
    expected_spans = [json.loads(line) for line in path.read_text("utf-8").splitlines()]
    assert expected_spans
    for line, expected in zip(output.splitlines(), expected_spans, strict=True):
        actual = json.loads(line)
        assert actual.keys() >= expected.keys()
        for key in ("file", "start", "end", "channel", "speaker"):
            assert actual[key] == expected[key]
        assert actual["probabilities"] == pytest.approx(expected["probabilities"], abs=PROBABILITY_TOLERANCE)
