import gc

import numpy as np
import pytest
import soxr

from tests.runtime.audio.formats import NOISE
from tests.support.audio import SAMPLE_RATE
from tonewise.runtime.audio.recording import read_audio
from tonewise.runtime.audio.resampler import Resampler, resample_waveform


def test_preserves_frequency_and_length():
    tone = resample_waveform(np.sin(2 * np.pi * 440 * np.arange(44_100) / 44_100, dtype=np.float32), 44_100)
    assert (len(tone), np.abs(np.fft.rfft(tone)).argmax()) == (SAMPLE_RATE, 440)


@pytest.mark.parametrize("sample_rate", [4000, 8000, 16_000, 17_123, 44_100, 48_000, 768_000])
def test_output_is_independent_of_chunking(sample_rate):
    resampler = Resampler(sample_rate)
    boundaries = np.sort(np.random.default_rng(0).integers(len(NOISE), size=500))
    chunks = [resampler.push(chunk) for chunk in np.split(NOISE, [0, 1, *boundaries])]
    assert np.array_equal(
        np.concatenate([*chunks, resampler.finish()]), resample_waveform(NOISE, sample_rate)
    )


@pytest.mark.parametrize(("sample_rate", "max_lag_s"), [(8000, 0.125), (16_000, 0), (48_000, 0.045)])
def test_lag_is_bounded(sample_rate, max_lag_s):
    resampler, output_length = Resampler(sample_rate), 0
    for chunk_count, chunk in enumerate(NOISE.reshape(-1, sample_rate // 100), 1):
        output_length += len(resampler.push(chunk))
        assert chunk_count / 100 - output_length / SAMPLE_RATE <= max_lag_s


def test_leaves_no_reference_cycles():
    def count_streams():
        return sum(type(item) is soxr.ResampleStream for item in gc.get_objects())

    gc.collect()
    gc.disable()
    try:
        initial_count = count_streams()
        read_audio(NOISE, sample_rate=44_100)
        read_audio(NOISE, sample_rate=44_100, end=1)
        assert count_streams() == initial_count
    finally:
        gc.enable()
