import numpy as np
import pytest
from scipy import signal
from scipy.io import wavfile

from tonewise import InputError
from tonewise.corpora import Utterance
from tonewise.training.augmentation.call_channel import CallChannel
from tonewise.training.augmentation.transforms import compute_rms

CHIRP = 0.3 * signal.chirp(np.arange(32_001) / 16_000, 200, 2, 900).astype(np.float32)


@pytest.fixture
def call_path(tmp_path):
    """Six seconds of noise, 20 dB below a turn from 2 to 4 s."""
    samples = np.random.default_rng(0).normal(0, 0.01, 96_000).astype(np.float32)
    samples[32_000:64_000] *= 10
    wavfile.write(tmp_path / "call.wav", 16_000, samples)
    return tmp_path / "call.wav"


@pytest.fixture
def channel(call_path):
    return CallChannel([Utterance(call_path, "neutral", start=2, end=4)])


def test_background_excludes_turns_and_is_relative_to_speech(channel):
    (background,) = channel.backgrounds
    assert len(background) == 48_000
    assert compute_rms(background) == pytest.approx(0.1, rel=0.05)


@pytest.mark.parametrize("gain", [1, 1e-3])
def test_preserves_length_alignment_and_gain(channel, gain):
    output = channel(CHIRP * gain, np.random.default_rng(0))
    assert (output.shape, output.dtype) == (CHIRP.shape, np.float32)
    assert abs(signal.correlate(output, CHIRP).argmax() - (len(CHIRP) - 1)) <= 16  # 1 ms.
    assert compute_rms(output) == pytest.approx(gain * compute_rms(CHIRP), rel=0.2)


def test_adds_background_and_removes_upper_band(channel):
    output = channel(np.r_[CHIRP, np.zeros_like(CHIRP)], np.random.default_rng(0))
    assert 0.02 < compute_rms(output[-16_000:]) / compute_rms(output) < 0.1
    frequencies, power = signal.welch(output[-16_000:], 16_000)
    assert power[frequencies > 4500].sum() < 0.01 * power.sum()


def test_rejects_recordings_without_gaps(call_path):
    with pytest.raises(InputError, match="gap of 2 s"):
        CallChannel([Utterance(call_path, "neutral")])
