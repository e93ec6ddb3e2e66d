import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle, pairwise

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.support.audio import SAMPLE_RATE, encode_audio, make_silence, read_emodb_clip
from tonewise import InputError, Recognizer, Turn, UsageError


@settings(max_examples=10)
@given(
    chunk_sizes=st.lists(st.integers(40, 30_000), min_size=1, max_size=6),
    sample_rate=st.sampled_from([8000, SAMPLE_RATE, 22_050]),
)
@example(chunk_sizes=[0, 1, 319], sample_rate=22_050)
def test_stream_matches_timeline_for_any_chunking(recognizer, speech_waveform, chunk_sizes, sample_rate):
    positions = np.arange(0, len(speech_waveform), SAMPLE_RATE / sample_rate)
    resampled = np.interp(positions, np.arange(len(speech_waveform)), speech_waveform)
    samples = (resampled * 30_000).astype(np.int16)
    stream, spans, offset = recognizer.stream(sample_rate=sample_rate), [], 0
    for size in cycle(chunk_sizes):
        spans += stream.push(samples[offset : offset + size])
        if (offset := offset + size) >= len(samples):
            break
    assert spans + stream.finish() == list(recognizer.timeline(samples, sample_rate=sample_rate))
    assert len(spans) >= 3


def test_splits_at_pauses_and_at_maximum_duration(recognizer, speech_waveform, angry_waveform):
    first, second, *remaining = recognizer.timeline(speech_waveform, sample_rate=SAMPLE_RATE)
    assert (first.start, first.end) == pytest.approx((0.5, 0.5 + len(angry_waveform) / SAMPLE_RATE), abs=0.2)
    assert (first.emotion, second.emotion) == ("angry", "neutral")
    assert len(remaining) > 1
    assert all(1 <= span.duration <= recognizer.card.max_window_s for span in remaining)
    assert all(previous.end == following.start for previous, following in pairwise(remaining))


def test_results_are_independent_of_threads_and_other_turns(recognizer, speech_waveform):
    spans = list(recognizer.timeline(speech_waveform, sample_rate=SAMPLE_RATE))
    assert list(recognizer.timeline(speech_waveform, sample_rate=SAMPLE_RATE, threads=3)) == spans
    turns = [Turn(0.4, 2.6, "ann"), Turn(3.2, 5.4, "bo"), Turn(5.5, 9, "cy")]
    clips = [
        speech_waveform[round(turn.start * SAMPLE_RATE) : round(turn.end * SAMPLE_RATE)] for turn in turns
    ]
    with ThreadPoolExecutor(3) as pool:
        clip_spans = list(pool.map(partial(recognizer.classify, sample_rate=SAMPLE_RATE), clips))
    turn_spans = recognizer.timeline(speech_waveform, sample_rate=SAMPLE_RATE, turns=turns)
    assert [span.probabilities for span in clip_spans] == [span.probabilities for span in turn_spans]


def test_stream_gives_provisional_then_final_span(recognizer, angry_waveform):
    stream = recognizer.stream()
    assert stream.peek() is None
    assert stream.push(angry_waveform[:-1600]) == []
    assert stream.peek().emotion == "angry"
    assert [span.emotion for span in stream.push(make_silence(0.56))] == ["angry"]
    assert stream.finish() == []
    with pytest.raises(UsageError, match="finished"):
        stream.push(angry_waveform)


@pytest.mark.parametrize("sample_count", [0, 1, 399, 5 * SAMPLE_RATE])
def test_non_speech_has_no_emotion(recognizer, sample_count):
    noise = np.random.default_rng(0).normal(0, 0.1, sample_count)
    for samples in (noise, 0 * noise):
        span = recognizer.classify(samples, sample_rate=SAMPLE_RATE)
        assert (span.emotion, span.confidence, span.probabilities) == (None, None, {})
        assert list(recognizer.timeline(samples, sample_rate=SAMPLE_RATE)) == []
    with pytest.raises(InputError, match="no speech"):
        recognizer.embed(noise, sample_rate=SAMPLE_RATE)


@pytest.mark.parametrize("sample_count", [1, 399, 20 * SAMPLE_RATE])
def test_disabled_vad_classifies_noise_but_not_digital_silence(recognizer, sample_count):
    noise = np.random.default_rng(0).normal(0, 0.1, sample_count)
    span = recognizer.classify(noise, sample_rate=SAMPLE_RATE, detect_speech=False)
    assert sum(span.probabilities.values()) == pytest.approx(1, abs=1e-4)
    assert recognizer.classify(0 * noise, sample_rate=SAMPLE_RATE, detect_speech=False).emotion is None


def test_classify_weights_segments_by_duration(recognizer, speech_waveform):
    spans = list(recognizer.timeline(speech_waveform, sample_rate=SAMPLE_RATE))
    clip_span = recognizer.classify(speech_waveform, sample_rate=SAMPLE_RATE)
    expected = np.average(
        [span.probabilities["angry"] for span in spans], weights=[span.duration for span in spans]
    )
    assert clip_span.probabilities["angry"] == pytest.approx(expected, abs=1e-3)
    assert clip_span.end == pytest.approx(len(speech_waveform) / SAMPLE_RATE, abs=1e-3)


def test_embedding_is_gain_invariant(recognizer, data, angry_waveform):
    angry, attenuated, sad = (
        recognizer.embed(samples, sample_rate=SAMPLE_RATE)
        for samples in (angry_waveform, angry_waveform / 30, read_emodb_clip(data, "03a05Tc"))
    )
    assert angry.ndim == 1
    assert np.linalg.norm(angry - attenuated) < 0.1 * np.linalg.norm(angry - sad)


def test_enrollment_treats_number_list_as_one_waveform(recognizer, speech_waveform, angry_waveform):
    from_array, from_list = (
        recognizer.for_speaker(audio, sample_rate=SAMPLE_RATE).classify(
            angry_waveform, sample_rate=SAMPLE_RATE
        )
        for audio in (speech_waveform, speech_waveform.tolist())
    )
    assert from_array == from_list


def test_labels_restrict_classes(recognizer, angry_waveform):
    span = recognizer.among(["sad", "happy"]).classify(angry_waveform, sample_rate=SAMPLE_RATE)
    assert list(span.probabilities) == ["happy", "sad"]
    assert sum(span.probabilities.values()) == pytest.approx(1, abs=1e-4)
    with pytest.raises(UsageError, match="no class 'cross'"):
        Recognizer(labels=["cross"])


def test_split_channels_gives_one_span_per_channel(recognizer, data, angry_waveform):
    neutral_waveform = np.resize(read_emodb_clip(data, "08a01Na"), len(angry_waveform))
    stereo_wav = encode_audio(np.stack([neutral_waveform, angry_waveform], axis=1), layout="stereo")
    spans = recognizer.timeline(stereo_wav, split_channels=True, whole=True)
    assert [(span.channel, span.emotion) for span in spans] == [(0, "neutral"), (1, "angry")]


def test_accepts_overlapping_short_silent_and_out_of_range_turns(recognizer, speech_waveform):
    turns = [Turn(3.3, 5.2, "b"), Turn(0, 0.4), Turn(0.4, 2.5, "a", "No!"), Turn(1, 1.06), Turn(90, 91)]
    spans = list(recognizer.timeline(speech_waveform, sample_rate=SAMPLE_RATE, turns=turns))
    assert [(span.start, span.end) for span in spans] == sorted((turn.start, turn.end) for turn in turns)
    assert [span.emotion is not None for span in spans] == [False, True, True, True, False]
    assert (spans[1].emotion, spans[1].speaker, spans[1].text) == ("angry", "a", "No!")


def test_timeline_is_lazy(recognizer, speech_waveform):
    timeline = recognizer.timeline(np.tile(speech_waveform, 20), sample_rate=SAMPLE_RATE)
    next(timeline)
    assert timeline.decoded_s < 10 < timeline.duration_s


def predict_emotions(recognizer, samples):
    return [span.emotion for span in recognizer.timeline(samples, sample_rate=SAMPLE_RATE)]


_inherited_recognizers = []


def predict_with_inherited_recognizer(samples):
    return predict_emotions(_inherited_recognizers[-1], samples)


@pytest.mark.filterwarnings("ignore:.*fork.*")
@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_runs_in_child_process(speech_waveform, start_method):
    _inherited_recognizers.append(recognizer := Recognizer(threads=2))
    expected = predict_emotions(recognizer, speech_waveform)
    predict = (
        predict_with_inherited_recognizer if start_method == "fork" else partial(predict_emotions, recognizer)
    )
    with multiprocessing.get_context(start_method).Pool(1) as pool:
        assert pool.apply_async(predict, [speech_waveform]).get(60) == expected


def test_leaks_no_threads(speech_waveform):
    initial_threads = set(threading.enumerate())
    recognizer = Recognizer(threads=4)
    predict_emotions(recognizer, speech_waveform)
    next(recognizer.timeline(speech_waveform, sample_rate=SAMPLE_RATE))  # Discarded before its end.
    assert set(threading.enumerate()) <= initial_threads
