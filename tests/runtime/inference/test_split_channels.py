"""Crosstalk and background voices, in timelines, turns and whole recordings."""

import numpy as np
import pytest

from tests.support.audio import SAMPLE_RATE, read_emodb_clip
from tests.support.crosstalk import detect_spans, make_band_response, make_leak
from tonewise import AnalysisOptions, InputError, Turn, analyze_file
from tonewise.runtime.inference.summary import summarize_analyses
from tonewise.runtime.vad.background import MAX_HELD_ITEMS, LeveledItem, drop_background

CALM_CLIP, ANGRY_CLIP = "03a02Nc", "03a01Wa"


@pytest.fixture(scope="module")
def make_channel(data):
    def make(*utterances):
        """Each utterance is a clip's name, its start in seconds and its gain in dB."""
        samples = np.random.default_rng(len(str(utterances))).normal(0, 1e-5, 10 * SAMPLE_RATE)
        for name, start_s, gain_db in utterances:
            clip = read_emodb_clip(data, name)
            samples[round(start_s * SAMPLE_RATE) :][: len(clip)] += (
                0.08 * 10 ** (gain_db / 20) * clip / clip.std()
            )
        return samples.astype(np.float32)

    return make


def list_emotions(recognizer, channels, **options):
    spans = recognizer.timeline(np.stack(channels), sample_rate=SAMPLE_RATE, split_channels=True, **options)
    return sorted(((span.channel, span.emotion) for span in spans), key=lambda pair: pair[0])


def test_crosstalk_case_ranks_the_angry_channel_first(recognizer, data):
    path = data.parent / "cases" / "audio" / "crosstalk.wav"
    analysis = analyze_file(path, AnalysisOptions(split_channels=True), recognizer=recognizer)
    summaries = summarize_analyses([analysis], sort="angry")
    assert [(item.track.channel, list(item.shares)) for item in summaries] == [
        (1, ["angry"]),
        (0, ["neutral"]),
    ]


@pytest.mark.parametrize(("calm_db", "delay_ms", "is_filtered"), [(0, 0, False), (-30, 200, True)])
def test_leak_belongs_to_its_source(recognizer, make_channel, calm_db, delay_ms, is_filtered):
    calm, angry = make_channel((CALM_CLIP, 5, calm_db)), make_channel((ANGRY_CLIP, 1, 0))
    response = make_band_response() if is_filtered else None
    channels = [
        calm + make_leak(angry, -15, delay_ms, response),
        angry + make_leak(calm, -15, delay_ms, response),
    ]
    assert list_emotions(recognizer, channels) == [(0, "neutral"), (1, "angry")]
    assert list_emotions(recognizer, channels, whole=True) == [(0, "neutral"), (1, "angry")]
    turn_emotions = list_emotions(recognizer, channels, turns=[Turn(1, 3), Turn(5, 6.5)])
    assert turn_emotions == [(0, None), (0, "neutral"), (1, "angry"), (1, None)]


def test_keeps_both_parties_when_they_overlap(recognizer, make_channel):
    calm, angry = make_channel((CALM_CLIP, 5.2, -30)), make_channel((ANGRY_CLIP, 1, 0), (ANGRY_CLIP, 5, 0))
    channels = [calm + make_leak(angry, -20, 100), angry]
    assert list_emotions(recognizer, channels) == [(0, "neutral"), (1, "angry"), (1, "angry")]


@pytest.mark.parametrize("gain", [1, 0.01, 32768])
@pytest.mark.parametrize("background_start_s", [0.5, 2.2, 5.4, 7.5])
def test_background_voice_gives_no_span(make_channel, background_start_s, gain):
    party = make_channel((CALM_CLIP, 4, 0), (ANGRY_CLIP, background_start_s, -30))
    ((channel, start, end),) = detect_spans(gain * np.stack([party, make_channel()]))
    assert (channel, start, end) == pytest.approx((0, 4, 5.4), abs=0.4)


def test_background_voice_is_ignored_in_turns_and_whole(recognizer, make_channel):
    channels = [
        make_channel((ANGRY_CLIP, 1, -30), (CALM_CLIP, 4, 0), (ANGRY_CLIP, 7, -35)),
        0 * make_channel(),
    ]
    assert list_emotions(recognizer, channels, whole=True) == [(0, "neutral"), (1, None)]
    turns = [Turn(1, 3, channel=0), Turn(4, 5.5, channel=0)]
    assert list_emotions(recognizer, channels, turns=turns) == [(0, None), (0, "neutral")]


def test_quiet_party_in_a_mono_mix_counts(recognizer, make_channel):
    mix = make_channel((CALM_CLIP, 1, 0), (ANGRY_CLIP, 4, -35))
    assert [span.emotion for span in recognizer.timeline(mix, sample_rate=SAMPLE_RATE)] == [
        "neutral",
        "angry",
    ]
    for channel_count in (1, 2):
        assert len(detect_spans(np.stack([mix] * channel_count))) == 2 * channel_count


def test_timeline_of_ordinary_levels_is_lazy(recognizer, make_channel):
    channels = np.tile([make_channel((CALM_CLIP, 1, 0)), make_channel((ANGRY_CLIP, 4, 0))], 20)
    timeline = recognizer.timeline(channels, sample_rate=SAMPLE_RATE, split_channels=True)
    next(timeline)
    assert timeline.decoded_s < 20


def test_knock_or_shout_does_not_set_the_party_level():
    speech = [LeveledItem("speech", 0, level_db, 3) for level_db in (-36, -38, -35, -36, -45, -37)]
    for outlier in (LeveledItem("knock", 0, -3, 0.3), LeveledItem("shout", 0, -15, 2)):
        assert list(drop_background([*speech, outlier])).count("speech") == len(speech)


def test_lookahead_is_bounded_and_survives_an_error():
    def generate_entries():
        for index in range(2 * MAX_HELD_ITEMS):
            assert index - len(items) <= MAX_HELD_ITEMS
            yield LeveledItem(index, 0, -60, 1)
        raise InputError("truncated")

    items = []
    with pytest.raises(InputError, match="truncated"):
        items.extend(drop_background(generate_entries()))
    assert items == list(range(2 * MAX_HELD_ITEMS))
