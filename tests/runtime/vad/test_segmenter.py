"""No audio here is in the VAD's training set, and the signal generators are independent of its own."""

import numpy as np
import pytest

from tests.support import vad
from tests.support.audio import SAMPLE_RATE, make_silence, read_manifest
from tonewise import UsageError
from tonewise.runtime.audio.recording import read_audio
from tonewise.runtime.vad.segmenter import VadOptions, segment_waveform
from tonewise.training.augmentation.transforms import simulate_telephone_channel


def generate_tone(duration_s, *frequencies_hz):
    times_s = np.arange(round(duration_s * SAMPLE_RATE)) / SAMPLE_RATE
    return sum(np.sin(2 * np.pi * frequency_hz * times_s) for frequency_hz in frequencies_hz) / 5


def generate_melody(semitones, duration_s, harmonics, decay):
    def generate_note(semitone):
        overtones = (
            generate_tone(duration_s, harmonic * 262 * 2 ** (semitone / 12)) / harmonic
            for harmonic in harmonics
        )
        return sum(overtones) * np.exp(-decay * np.linspace(0, 1, round(duration_s * SAMPLE_RATE)))

    return np.concatenate([generate_note(semitone) for semitone in semitones])


MELODY_SEMITONES = [4, 4, 5, 7, 7, 5, 4, 2, 0, 0, 2, 4, 4, 2, 2, 0]
DTMF_FREQUENCIES_HZ = [(low, high) for low in (697, 770, 852, 941) for high in (1209, 1336, 1477)]
SIGNALS = {
    "American ringback": np.tile(np.r_[generate_tone(2, 440, 480), make_silence(4)], 2),
    "British ringback": np.tile(
        np.r_[generate_tone(0.4, 400, 450), make_silence(0.2), generate_tone(0.4, 400, 450), make_silence(2)],
        3,
    ),
    "European ringback": np.tile(np.r_[generate_tone(1, 425), make_silence(4)], 2),
    "busy": np.tile(np.r_[generate_tone(0.5, 480, 620), make_silence(0.5)], 6),
    "DTMF": np.concatenate(
        [
            np.r_[generate_tone(0.12, *frequencies_hz), make_silence(0.08)]
            for frequencies_hz in DTMF_FREQUENCIES_HZ
        ]
    ),
    "chime": generate_melody(MELODY_SEMITONES, 0.4, [1], 3),
    "piano": generate_melody(MELODY_SEMITONES, 0.3, range(1, 9), 4),
    "low organ": generate_melody([semitone - 12 for semitone in MELODY_SEMITONES], 0.25, range(1, 20), 0),
    "square wave": generate_melody(MELODY_SEMITONES, 0.18, range(1, 12, 2), 0.5),
    "duet": generate_melody(MELODY_SEMITONES, 0.4, range(1, 6), 2)
    + generate_melody([-12, -5, -8, -5], 1.6, range(1, 6), 1),
}


@pytest.mark.parametrize("name", SIGNALS)
def test_rejects_call_tones_and_hold_music(name):
    waveform = np.r_[make_silence(0.5), SIGNALS[name]].astype(np.float32)
    white_noise = np.random.default_rng(0).normal(0, 0.002, len(waveform)).astype(np.float32)
    for variant in (waveform, waveform + white_noise, simulate_telephone_channel(waveform + white_noise)):
        assert segment_waveform(variant, 6) == []


def test_rejects_environmental_noise(data):
    rows = vad.list_environmental_noises(data)
    assert len(rows) == 64
    assert vad.measure_clips_with_segment(rows) <= 0.03


def test_detects_speech_in_meetings(data):
    recall, false_alarm_rate = vad.measure_meetings(data)
    assert recall >= 0.85 and false_alarm_rate <= 0.15


def test_detects_speech_in_calls(data):
    recall, false_alarm_rate = vad.measure_calls(data)
    assert recall >= 0.96 and false_alarm_rate <= 0.1


def test_detects_children_and_screams(data):
    assert vad.measure_clip_recall(vad.list_children(data)[::3]) >= 0.97
    assert vad.measure_clip_recall(vad.list_screams(data)[::6]) >= 0.97


def test_detects_isolated_word(data):
    detected = []
    for row in read_manifest(data / "nemo")[::25]:
        clip = read_audio(row["path"])
        peak_offset = np.convolve(clip**2, np.ones(SAMPLE_RATE // 4), "valid").argmax()
        word = (
            clip[peak_offset : peak_offset + SAMPLE_RATE // 4]
            * np.hanning(SAMPLE_RATE // 4).astype(np.float32) ** 0.25
        )
        detected.append(len(segment_waveform(np.r_[make_silence(1), word, make_silence(1)], 6)) == 1)
    assert np.mean(detected) >= 0.95


def test_options_control_segmentation(angry_waveform):
    waveform = np.r_[make_silence(1), angry_waveform, make_silence(0.8), angry_waveform, make_silence(1)]
    default_segments = segment_waveform(waveform, 10)
    assert len(default_segments) == 2
    unpadded, _ = segment_waveform(waveform, 10, options=VadOptions(speech_pad_ms=0))
    assert unpadded.start - default_segments[0].start == pytest.approx(0.12)
    assert len(segment_waveform(waveform, 10, options=VadOptions(min_silence_duration_ms=2000))) == 1
    assert segment_waveform(waveform, 10, options=VadOptions(min_speech_duration_ms=5000)) == []


def test_rejects_silence_shorter_than_confirmation_delay():
    with pytest.raises(UsageError, match="min_silence_duration_ms must be from 320 to 10000, got 100"):
        VadOptions(min_silence_duration_ms=100)
