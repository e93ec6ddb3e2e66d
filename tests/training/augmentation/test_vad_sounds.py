"""The transforms and generators that only the VAD's training uses."""

import numpy as np
import pytest
from scipy import signal

from tests.support.audio import SAMPLE_RATE
from tonewise.training.augmentation import synthetic_noise, transforms
from tonewise.training.augmentation.transforms import compute_rms

TIMES_S = np.arange(SAMPLE_RATE) / SAMPLE_RATE


def compute_band_power(samples, low_hz, high_hz):
    frequencies_hz, power = signal.welch(samples, SAMPLE_RATE)
    return power[(low_hz <= frequencies_hz) & (frequencies_hz < high_hz)].sum()


def test_whisper_removes_periodicity_and_keeps_formant():
    pulses = (np.arange(SAMPLE_RATE) % 100 == 0).astype(np.float32)
    vowel = signal.lfilter(*signal.iirpeak(1500, 4, SAMPLE_RATE), pulses).astype(np.float32)
    whisper = transforms.simulate_whisper(vowel, np.random.default_rng(0))
    assert np.corrcoef(whisper[100:], whisper[:-100])[0, 1] < 0.2
    assert compute_band_power(whisper, 1000, 2000) > 0.6 * compute_band_power(whisper, 0, 8000)
    assert compute_rms(whisper) == pytest.approx(compute_rms(vowel), rel=1e-3)


def test_sequenced_note_has_pitches_of_major_scale():
    note = np.sin(2 * np.pi * 880 * TIMES_S).astype(np.float32)
    music = synthetic_noise.sequence_note(note, 4 * SAMPLE_RATE, np.random.default_rng(0))
    frequencies_hz, power = signal.welch(music, SAMPLE_RATE, nperseg=4096)
    peaks_hz = frequencies_hz[signal.find_peaks(power, height=power.max() / 20, distance=4)[0]]
    degrees = set(np.round(12 * np.log2(peaks_hz / 880)) % 12)
    assert len(degrees) >= 3 and degrees <= {0, 2, 4, 5, 7, 9, 11}


@pytest.mark.parametrize("seed", range(6))
def test_vocal_bursts_are_separated_by_gaps(seed):
    waveform = synthetic_noise.generate_vocal_bursts(4 * SAMPLE_RATE, np.random.default_rng(seed))
    frame_levels = waveform.reshape(-1, 160).std(axis=1)
    assert frame_levels.max() > 1 and frame_levels.min() < 0.01
