"""The Mel spectrogram and MFCC, as librosa defines them."""

from dataclasses import dataclass
from functools import cache
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from tonewise.runtime.audio.waveform import SAMPLE_RATE, Samples
from tonewise.runtime.errors import UsageError
from tonewise.runtime.features.base import FrameFeature
from tonewise.runtime.features.stft import (
    build_hann_window,
    compute_power_spectrum,
    frame_signal,
    map_blocks,
    matmul_single_threaded,
    power_to_db,
)
from tonewise.runtime.types import Floats


def build_mel_filterbank(band_count: int, fft_size: int) -> NDArray[np.float32]:
    """Build Slaney's equal-area filters, linear to 1 kHz and logarithmic above: shape (bands, FFT bins)."""
    log_step = np.log(6.4) / 27
    edges_mel = np.linspace(0, 15 + np.log(SAMPLE_RATE / 2000) / log_step, band_count + 2)
    edges_hz = np.where(edges_mel < 15, edges_mel * 200 / 3, 1000 * np.exp((edges_mel - 15) * log_step))
    peak_gains = 2 / (edges_hz[2:] - edges_hz[:-2])
    filters = build_triangular_filterbank(np.fft.rfftfreq(fft_size, 1 / SAMPLE_RATE), edges_hz)
    return np.asarray((filters * peak_gains).T, np.float32)


def build_triangular_filterbank(frequencies: Floats, edges: Floats) -> NDArray[np.float64]:
    """Return shape (frequencies, bands). Band `i` is 1 at `edges[i + 1]`, and 0 at the adjacent edges."""
    filters = [np.interp(frequencies, edges[band : band + 3], [0, 1, 0]) for band in range(len(edges) - 2)]
    return np.stack(filters, axis=1)


def build_dct_matrix(band_count: int, coefficient_count: int) -> NDArray[np.float64]:
    """Build the DCT-II matrix, shape (bands, coefficients). It is orthonormal, but column 0 has norm √2."""
    angles = np.pi / band_count * np.outer(np.arange(band_count) + 0.5, np.arange(coefficient_count))
    return np.asarray(np.sqrt(2 / band_count) * np.cos(angles))


@cache
def _get_mel_weights(band_count: int, fft_size: int) -> Floats:
    return np.ascontiguousarray(build_mel_filterbank(band_count, fft_size).T)


@cache
def _get_orthonormal_dct_matrix(band_count: int, coefficient_count: int) -> Floats:
    matrix = build_dct_matrix(band_count, coefficient_count)
    return np.asarray(matrix / np.linalg.norm(matrix, axis=0), np.float32)


@dataclass(frozen=True, kw_only=True)
class Mel(FrameFeature):
    """Mel spectrogram from 0 to 8 kHz, in dB, with shape (frames, bands).

    Attributes:
        bands: The number of Mel filters.
        window_s: The length of the Hann window in seconds.
        hop_s: The distance between frames in seconds.
    """

    name: ClassVar[str] = "mel"

    bands: int = 128
    window_s: float = 0.032
    hop_s: float = 0.016

    def __post_init__(self) -> None:
        super().__post_init__()
        self._validate_range("bands", 1, 512, integer=True)
        self._validate_range("window_s", 0.004, 0.256)
        if not _get_mel_weights(self.bands, self._fft_size).any(axis=0).all():
            raise UsageError(
                f"{self.name}: bands={self.bands} makes the filters too narrow for window_s={self.window_s}; "
                "decrease bands or increase window_s"
            )

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(f"mel_{band}" for band in range(self.bands))

    @property
    def _window_samples(self) -> int:
        return round(self.window_s * SAMPLE_RATE)

    @property
    def _fft_size(self) -> int:
        return 1 << (self._window_samples - 1).bit_length()

    def _compute_features(self, samples: Samples) -> Floats:
        window, weights = (
            build_hann_window(self._window_samples),
            _get_mel_weights(self.bands, self._fft_size),
        )

        def compute_band_power(frames: Floats) -> Floats:
            return matmul_single_threaded(compute_power_spectrum(frames, window, self._fft_size), weights)

        frames = frame_signal(samples, self._window_samples, self.hop_samples)
        return power_to_db(map_blocks(compute_band_power, frames))


@dataclass(frozen=True, kw_only=True)
class Mfcc(Mel):
    """The orthonormal DCT-II of `Mel`, with shape (frames, coefficients).

    Attributes:
        coefficients: The number of coefficients, including coefficient 0. At most `bands`.
    """

    name: ClassVar[str] = "mfcc"

    coefficients: int = 40
    bands: int = 64
    window_s: float = 0.025
    hop_s: float = 0.010

    def __post_init__(self) -> None:
        super().__post_init__()
        self._validate_range("coefficients", 1, self.bands, integer=True)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(f"mfcc_{index}" for index in range(self.coefficients))

    def _compute_features(self, samples: Samples) -> Floats:
        dct_matrix = _get_orthonormal_dct_matrix(self.bands, self.coefficients)
        return matmul_single_threaded(super()._compute_features(samples), dct_matrix)
