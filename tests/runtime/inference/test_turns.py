"""Turns past the end of the audio, and long turns that overlap short ones."""

import math
import weakref

import numpy as np
import pytest

from tests.apps.cli.conftest import run  # noqa: F401
from tests.support.audio import SAMPLE_RATE, make_silence
from tests.support.crosstalk import ConstantClassifier
from tonewise import InputError, Turn
from tonewise.runtime.audio.recording import Recording
from tonewise.runtime.inference.pipeline import RecognitionPipeline, TurnSegmenter


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (
            [(1000, 3000), (4000, 6000)],
            r"every turn starts past the end of the audio \(7.0 s\).*divide them by 1000",
        ),
        ([(0, 3000), (4000, 6000)], "1 of 2 turns start past the end.*divide them by 1000"),
        ([(3601, 3603), (3604, 3606)], "timecode offset: subtract about 3600 s"),
        ([(36_001, 36_003), (36_004, math.inf)], "timecode offset: subtract about 36000 s"),
        ([(7, 9), (90, 91)], "milliseconds, a timecode offset, or the turns of another recording"),
        ([(math.inf, math.inf)], "every turn starts past the end"),
    ],
)
def test_turns_past_the_end_are_an_error(recognizer, times, message):
    timeline = recognizer.timeline(
        make_silence(7), sample_rate=SAMPLE_RATE, turns=[Turn(*pair) for pair in times]
    )
    with pytest.raises(InputError, match=message):
        next(timeline)


@pytest.mark.parametrize("times", [[], [(0, 1e9)], [(1, 3), (8, 10), (11, 14)], [(1, 3), (9, math.inf)]])
def test_accepts_turns_of_which_some_are_inside(recognizer, times):
    spans = list(
        recognizer.timeline(make_silence(7), sample_rate=SAMPLE_RATE, turns=[Turn(*pair) for pair in times])
    )
    assert [span.start for span in spans] == [start for start, _ in times]
    assert all(0 <= span.duration < math.inf for span in spans)


def test_timecode_offset_case_fails_in_the_cli(run, data):  # noqa: F811
    directory = data.parent / "cases" / "turns"
    result = run("analyze", str(directory / "call.wav"), "--segments", str(directory / "hour_offset.srt"))
    assert result.status == 1
    assert "timecode offset" in result.stderr_lines[0]


def test_long_turn_does_not_keep_short_turns_open(monkeypatch):
    live_segmenters, live_counts, push = weakref.WeakSet(), [], TurnSegmenter.push

    def record_push(segmenter, *arguments):
        live_segmenters.add(segmenter)
        live_counts.append(len(live_segmenters))
        return push(segmenter, *arguments)

    monkeypatch.setattr(TurnSegmenter, "push", record_push)
    samples = np.random.default_rng(0).normal(0, 0.1, 200 * SAMPLE_RATE)
    turns = [Turn(0, 200), *(Turn(start, start + 0.5) for start in range(1, 200))]
    pipeline = RecognitionPipeline(
        Recording(samples, sample_rate=SAMPLE_RATE), ConstantClassifier(), turns=turns
    )
    predictions = list(pipeline.generate_predictions(1))
    assert [prediction.source.turn for prediction in predictions] == turns
    assert max(live_counts) < 20
    assert len(live_counts) < 3 * len(turns)
    assert all(prediction.output.embedding.size == 0 for prediction in predictions[1:-10])
