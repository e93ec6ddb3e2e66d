"""The packaged model's accuracy and invariances on held-out actors."""

from dataclasses import replace

import numpy as np
import pytest

from tests.support.audio import SAMPLE_RATE, encode_audio, make_silence, read_manifest
from tonewise import InputError
from tonewise.runtime.audio.recording import read_audio
from tonewise.runtime.models.card import compute_digest
from tonewise.runtime.utils.parallel import map_in_threads
from tonewise.runtime.vad.segmenter import segment_waveform


@pytest.fixture(scope="module")
def clips(data):
    rows = read_manifest(data / "cremad", split="test")
    return [row | {"samples": read_audio(row["path"])} for row in rows]


@pytest.fixture(scope="module")
def cremad_recognizer(recognizer, clips):
    """Restricted to CREMA-D's six classes."""
    return recognizer.among(sorted({clip["emotion"] for clip in clips}))


@pytest.fixture(scope="module")
def clip_spans(cremad_recognizer, clips):
    return list(
        map_in_threads(
            lambda clip: cremad_recognizer.classify(clip["samples"], sample_rate=SAMPLE_RATE), clips
        )
    )


def compute_ua(clips, emotions):
    expected, predicted = np.array([clip["emotion"] for clip in clips]), np.array(emotions)
    return np.mean([np.mean(predicted[expected == label] == label) for label in set(expected)])


def build_continuous_speech(clips, speaker, emotion, duration_s):
    """Concatenate the speaker's clips without pauses, in descending order of rater votes."""
    matching_clips = [clip for clip in clips if (clip["speaker"], clip["emotion"]) == (speaker, emotion)]
    matching_clips.sort(key=lambda clip: -int(clip[f"votes_{emotion}"]))
    segments = [segment for clip in matching_clips for segment in segment_waveform(clip["samples"], 6)]
    return np.concatenate([segment.samples for segment in segments])[: duration_s * SAMPLE_RATE]


def test_training_data_is_permitted_and_excludes_test_actors(recognizer, clips):
    corpora = {corpus.name: corpus for corpus in recognizer.card.training_data}
    assert corpora.keys() == {"cremad", "emodb", "banglaser", "resd", "jl", "everyday"}
    assert not {compute_digest(clip["speaker"].encode()) for clip in clips} & set(corpora["cremad"].speakers)
    assert recognizer.labels == "angry disgusted fearful happy neutral sad surprised".split()


def test_ua_matches_card(recognizer, clips, clip_spans):
    ua = compute_ua(clips, [span.emotion for span in clip_spans])
    assert ua >= 0.70
    assert ua == pytest.approx(recognizer.card.scores[0].value, abs=0.01)


def test_concatenated_clips_are_detected_with_similar_ua(cremad_recognizer, clips, clip_spans):
    chunks = [np.r_[clip["samples"], make_silence(0.5)] for clip in clips]
    clip_ends_s = np.cumsum([len(chunk) for chunk in chunks]) / SAMPLE_RATE
    spans = cremad_recognizer.timeline(np.concatenate(chunks), sample_rate=SAMPLE_RATE, threads=2)
    emotions_by_clip = {  # A clip's longest span comes last, so it takes precedence.
        np.searchsorted(clip_ends_s, (span.start + span.end) / 2): span.emotion
        for span in sorted(spans, key=lambda span: span.duration)
    }
    assert len(emotions_by_clip) >= 0.97 * len(clips)
    concatenated_ua = compute_ua(clips, [emotions_by_clip.get(index) for index in range(len(clips))])
    assert concatenated_ua >= compute_ua(clips, [span.emotion for span in clip_spans]) - 0.05


def test_detects_emotion_change_without_pause(recognizer, clips):
    is_correct = []
    for speaker in sorted({clip["speaker"] for clip in clips}):
        samples = np.r_[
            build_continuous_speech(clips, speaker, "neutral", 4),
            build_continuous_speech(clips, speaker, "angry", 8),
        ]
        first, *_, last = recognizer.timeline(samples, sample_rate=SAMPLE_RATE)
        overall = recognizer.classify(samples, sample_rate=SAMPLE_RATE)
        is_correct.append((first.emotion, last.emotion, overall.emotion) == ("neutral", "angry", "angry"))
    assert np.mean(is_correct) >= 0.8


def test_confident_labels_are_invariant_to_gain_dtype_and_codec(cremad_recognizer, clips, clip_spans):
    confident_pairs = [
        (clip["samples"], span)
        for clip, span in zip(clips, clip_spans, strict=True)
        if (span.confidence or 0) > 0.8
    ]
    assert len(confident_pairs) > 100
    for samples, span in confident_pairs[::8]:
        for audio in (
            samples / 100,
            (samples * 20_000).astype(np.int16),
            encode_audio(samples, "mp3", "libmp3lame", 44_100),
        ):
            assert cremad_recognizer.classify(audio, sample_rate=SAMPLE_RATE).emotion == span.emotion


def test_enrollment_applies_to_one_channel_and_needs_two_seconds(recognizer, clips):
    enrollment = build_continuous_speech(clips, clips[0]["speaker"], "neutral", 10)
    samples = clips[0]["samples"]
    default_span = recognizer.classify(samples, sample_rate=SAMPLE_RATE)
    enrolled = recognizer.for_speaker(enrollment, sample_rate=SAMPLE_RATE)
    enrolled_span = enrolled.classify(samples, sample_rate=SAMPLE_RATE)
    assert enrolled_span.probabilities != default_span.probabilities
    spans = recognizer.for_speaker([enrollment], sample_rate=SAMPLE_RATE, who=1).timeline(
        np.stack([samples, samples]), sample_rate=SAMPLE_RATE, split_channels=True, whole=True
    )
    assert list(spans) == [replace(default_span, channel=0), replace(enrolled_span, channel=1)]
    with pytest.raises(InputError, match="needs 2 s"):
        recognizer.for_speaker(enrollment[:SAMPLE_RATE], sample_rate=SAMPLE_RATE)
