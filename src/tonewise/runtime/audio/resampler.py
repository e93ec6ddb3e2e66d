"""Streaming sample rate conversion to 16 kHz."""

import numpy as np

from tonewise.runtime.audio.waveform import EMPTY_WAVEFORM, SAMPLE_RATE, Samples


class Resampler:
    """Resamples one channel. Chunking does not affect the output.

    soxr filters in blocks, so the output lags by up to 40 ms at 44.1 or 48 kHz, and 120 ms at 8 kHz. Its
    lower quality settings either have the same lag or attenuate the top 20% of the band.
    """

    def __init__(self, sample_rate: int) -> None:
        self.sample_rate = sample_rate
        self._stream = None
        if sample_rate != SAMPLE_RATE:
            import soxr  # Only here, to keep start-up fast.

            self._stream = soxr.ResampleStream(sample_rate, SAMPLE_RATE, 1, quality="HQ")

    def push(self, samples: Samples) -> Samples:
        if self._stream is None or not len(samples):
            return samples
        return np.asarray(self._stream.resample_chunk(np.ascontiguousarray(samples, np.float32)))

    def finish(self) -> Samples:
        """Flush the filter, and return the remaining samples."""
        if self._stream is None:
            return EMPTY_WAVEFORM
        return np.asarray(self._stream.resample_chunk(EMPTY_WAVEFORM, last=True))


def resample_waveform(samples: Samples, sample_rate: int) -> Samples:
    resampler = Resampler(sample_rate)
    return np.concatenate([resampler.push(samples), resampler.finish()])
