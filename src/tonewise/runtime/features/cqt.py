"""The constant-Q transform."""

from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

import numpy as np

from tonewise.runtime.audio.waveform import SAMPLE_RATE, Samples
from tonewise.runtime.errors import UsageError
from tonewise.runtime.features.base import FrameFeature
from tonewise.runtime.features.stft import (
    BLOCK_FRAMES,
    TILE_ROWS,
    build_hann_window,
    matmul_single_threaded,
    power_to_db,
)
from tonewise.runtime.types import Floats

_CQT_BLOCK_FRAMES = 4 * BLOCK_FRAMES


@dataclass(frozen=True, kw_only=True)
class Cqt(FrameFeature):
    """Constant-Q power in dB, with librosa's filters and scale, and shape (frames, bins).

    Attributes:
        bins: The number of log-spaced frequency bins. The highest must be below 8 kHz.
        bins_per_octave: The frequency resolution.
        min_hz: The center frequency of the lowest bin.
        hop_s: The distance between frames in seconds.
    """

    name: ClassVar[str] = "cqt"

    bins: int = 84
    bins_per_octave: int = 12
    min_hz: float = 32.70
    hop_s: float = 0.016

    def __post_init__(self) -> None:
        super().__post_init__()
        self._validate_range("bins", 1, 512, integer=True)
        self._validate_range("bins_per_octave", 1, 48, integer=True)
        self._validate_range("min_hz", 16, 4000)
        if (max_hz := self._frequencies_hz[-1]) >= SAMPLE_RATE / 2:
            raise UsageError(
                f"{self.name}: the highest bin must be below 8 kHz, got {max_hz:.6g} Hz from "
                f"bins={self.bins}, bins_per_octave={self.bins_per_octave} and min_hz={self.min_hz}; "
                "decrease bins"
            )

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(f"cqt_{index}" for index in range(self.bins))

    @property
    def _frequencies_hz(self) -> Floats:
        return np.asarray(self.min_hz * 2 ** (np.arange(self.bins) / self.bins_per_octave))

    def _compute_features(self, samples: Samples) -> Floats:
        # Partitioned convolution: both the filters and the waveform are split into hops, so the long
        # overlapping frames are never materialized.
        partitions, frame_count = _get_filter_partitions(self), 1 + len(samples) // self.hop_samples
        hops = np.zeros((frame_count + len(partitions) + TILE_ROWS, self.hop_samples), np.float32)
        hops[len(partitions) // 2 :].ravel()[: len(samples)] = samples
        power_blocks = []
        for start in range(0, frame_count, _CQT_BLOCK_FRAMES):
            remaining_frames = frame_count - start
            # A multiple of TILE_ROWS avoids a copy in matmul_single_threaded.
            row_count = min(_CQT_BLOCK_FRAMES, remaining_frames + -remaining_frames % TILE_ROWS)
            responses = np.zeros((row_count, 2 * self.bins), np.float32)
            for offset, partition in enumerate(partitions, start):
                product = matmul_single_threaded(hops[offset : offset + row_count], partition)
                responses[:, : partition.shape[1]] += product
            power_blocks.append(np.square(np.abs(responses[:remaining_frames].view(np.complex64))))
        return power_to_db(np.concatenate(power_blocks))


@lru_cache(8)
def _get_filter_partitions(cqt: Cqt) -> list[Floats]:
    """Return a matrix per hop, with real and imaginary columns for the filters that are nonzero in it."""
    frequency_ratio = 4 ** (1 / cqt.bins_per_octave)
    filter_lengths = (frequency_ratio + 1) / (frequency_ratio - 1) * SAMPLE_RATE / cqt._frequencies_hz
    center = cqt.hop_samples * int(filter_lengths[0] / 2 / cqt.hop_samples + 1)
    filters = np.zeros((2 * center, cqt.bins), np.complex64)
    for index, (frequency_hz, length) in enumerate(zip(cqt._frequencies_hz, filter_lengths, strict=True)):
        offsets = np.arange(-length // 2, length // 2, dtype=int)
        window = build_hann_window(len(offsets))
        sinusoid = np.exp(2j * np.pi * frequency_hz / SAMPLE_RATE * offsets)
        filters[center + offsets, index] = sinusoid * window / window.sum() * np.sqrt(length)
    partitions = filters.reshape(-1, cqt.hop_samples, cqt.bins)
    return [partition[:, : partition.any(axis=0).sum()].copy().view(np.float32) for partition in partitions]
