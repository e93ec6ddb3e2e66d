import gc

import numpy as np
import pytest
from scipy import signal

from tests.support.audio import SAMPLE_RATE
from tonewise.training.augmentation import transforms
from tonewise.training.augmentation.transforms import compute_rms

TONE = np.sin(2 * np.pi * 200 * np.arange(2 * SAMPLE_RATE) / SAMPLE_RATE).astype(np.float32)
WHITE_NOISE = np.random.default_rng(0).normal(size=len(TONE)).astype(np.float32)


@pytest.mark.parametrize(
    ("transform", "amount", "expected_hz", "expected_length_ratio"),
    [
        (transforms.shift_pitch, 2, 224.5, 1),
        (transforms.stretch_time, 1.2, 200, 1.2),
        (transforms.perturb_speed, 1.1, 220, 1 / 1.1),
    ],
)
def test_changes_pitch_and_duration(transform, amount, expected_hz, expected_length_ratio):
    samples = transform(TONE, amount)
    peak_hz = np.abs(np.fft.rfft(samples)).argmax() * SAMPLE_RATE / len(samples)
    assert (peak_hz, len(samples) / len(TONE)) == pytest.approx(
        (expected_hz, expected_length_ratio), rel=0.02
    )


def test_stretch_time_leaves_no_reference_cycles():
    """A filter graph in a cycle would hold its buffers until the next garbage collection."""
    transforms.stretch_time(TONE, 1.2)
    gc.collect()
    transforms.stretch_time(TONE, 1.2)
    assert not [value for value in gc.get_objects() if type(value).__module__ == "av.filter.graph"]


def test_vtlp_changes_envelope_and_preserves_pitch():
    sawtooth = (np.arange(SAMPLE_RATE) * 125 / SAMPLE_RATE % 1 - 0.5).astype(np.float32)
    vowel = signal.lfilter(*signal.iirpeak(1000, 4, fs=SAMPLE_RATE), sawtooth).astype(np.float32)
    variants = [transforms.perturb_vocal_tract(vowel, np.random.default_rng(seed)) for seed in range(6)]
    spectra = [np.abs(np.fft.rfft(samples)) for samples in variants]
    assert all(spectrum[::125] @ spectrum[::125] > 0.95 * spectrum @ spectrum for spectrum in spectra)
    assert np.ptp([np.average(np.arange(8001), weights=spectrum**2) for spectrum in spectra]) > 50


def test_adds_noise_at_requested_snr():
    added_noise = transforms.add_noise(TONE, WHITE_NOISE, snr_db=20) - TONE
    assert compute_rms(added_noise) == pytest.approx(compute_rms(TONE) / 10)


def test_telephone_channel_limits_bandwidth():
    power = np.abs(np.fft.rfft(transforms.simulate_telephone_channel(WHITE_NOISE))) ** 2
    assert max(power[:200].mean(), power[10_000:].mean()) < power[2000:4000].mean() / 100


def test_rir_adds_reverberation_without_delay():
    impulse = np.eye(1, SAMPLE_RATE, 1000, dtype=np.float32)[0]
    reverberant = transforms.apply_rir(impulse, transforms.generate_rir(np.random.default_rng(0)))
    assert np.abs(reverberant).argmax() == 1000
    assert compute_rms(reverberant[1100:]) > compute_rms(reverberant) / 3
