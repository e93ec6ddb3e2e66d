"""Synthetic signals with known feature values."""

import numpy as np
from scipy.signal import lfilter

from tests.support.audio import SAMPLE_RATE, make_silence

FORMANTS_HZ = (700, 1250, 2600, 3600, 4700)


def generate_tone(frequency_hz, duration_s=1.0, amplitude=0.5):
    return (
        amplitude
        * np.sin(2 * np.pi * frequency_hz * np.arange(round(duration_s * SAMPLE_RATE)) / SAMPLE_RATE)
    ).astype("f")


def generate_noise(duration_s, rms=0.1, seed=0):
    return np.random.default_rng(seed).normal(0, rms, round(duration_s * SAMPLE_RATE)).astype("f")


def synthesize_pulses(periods, amplitudes=1.0):
    """Synthesize an /a/ from glottal pulses that are `periods` samples apart."""
    positions = np.cumsum(periods)
    offsets = np.arange(-16, 17)
    waveform = np.zeros(round(positions[-1]) + 40)
    for position, amplitude in zip(positions, np.resize(amplitudes, len(positions)), strict=True):
        indices = round(position) + offsets
        waveform[indices] += amplitude * np.sinc(indices - position) * np.hanning(len(indices))
    waveform = lfilter([1], [1, -0.98], waveform - waveform.mean())
    for frequency_hz in FORMANTS_HZ:
        pole = np.exp((-np.pi * 200 + 2j * np.pi * frequency_hz) / SAMPLE_RATE)
        waveform = lfilter([1], np.poly([pole, pole.conjugate()]).real, waveform)
    return (0.5 * waveform / np.abs(waveform).max()).astype("f")


def synthesize_vowel(f0_hz, duration_s=1.0, rise_hz_per_s=0.0):
    periods = []
    while (elapsed_s := sum(periods) / SAMPLE_RATE) < duration_s:
        periods.append(SAMPLE_RATE / (f0_hz + rise_hz_per_s * elapsed_s))
    return synthesize_pulses(periods)


def synthesize_phrase():
    """A rising vowel of 0.6 s, a pause of 0.3 s and a falling one of 0.4 s, over low-level noise."""
    waveform = np.concatenate(
        [
            make_silence(0.2),
            synthesize_vowel(110, 0.6, 50),
            make_silence(0.3),
            synthesize_vowel(160, 0.4, -100),
            make_silence(0.2),
        ]
    )
    return waveform + generate_noise(len(waveform) / SAMPLE_RATE, 1e-4)
