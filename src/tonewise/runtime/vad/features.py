"""Streaming, gain-invariant input features of the VAD."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tonewise.runtime.audio.waveform import Samples
from tonewise.runtime.types import Floats

HOP_SAMPLES = 320  # 20 ms.
FRAME_SAMPLES = 512
LEVEL_HISTORY_FRAMES = 75  # Context for the relative level.
VAD_FEATURE_DIM = 137  # 128 spectral bins, 3 relative levels, 4 flux bands, 2 periodicity values.

_FFT_BINS = slice(2, 130)  # Up to 4 kHz, so that narrowband and wideband audio have the same features.
_FLUX_BAND_COUNT = 4
_PITCH_LAGS = slice(12, 120)  # In samples at 8 kHz: F0 from 67 to 667 Hz.
_WINDOW = np.hanning(FRAME_SAMPLES).astype(np.float32)


class VadFeatureExtractor:
    """Computes the normalized spectrum, relative level, spectral flux and periodicity of each frame."""

    def __init__(self) -> None:
        self._buffer: Samples = np.zeros((FRAME_SAMPLES - HOP_SAMPLES) // 2, np.float32)
        self._level_history: Floats | None = None
        self._spectrum_history: Floats = np.zeros((2, _FFT_BINS.stop - _FFT_BINS.start), np.float32)

    def push(self, samples: Samples) -> NDArray[np.float32]:
        """Return the features of the frames that `samples` completes, with shape (frames, 137)."""
        self._buffer = np.concatenate([self._buffer, samples])
        if len(self._buffer) < FRAME_SAMPLES:
            return np.zeros((0, VAD_FEATURE_DIM), np.float32)
        frames = sliding_window_view(self._buffer, FRAME_SAMPLES)[::HOP_SAMPLES]
        self._buffer = self._buffer[len(frames) * HOP_SAMPLES :]

        windowed_frames = (frames - frames.mean(axis=1, keepdims=True)) * _WINDOW
        power = np.abs(np.fft.rfft(windowed_frames)[:, _FFT_BINS]) ** 2
        mean_power = power.mean(axis=1, keepdims=True) + 1e-24
        normalized_power = power / mean_power
        log_spectra = np.log10(normalized_power + 1e-5) / 2 + 1
        feature_groups = [
            log_spectra,
            self._compute_relative_levels(np.log10(mean_power[:, 0])),
            self._compute_spectral_flux(log_spectra),
            _compute_periodicity(normalized_power),
        ]
        return np.concatenate(feature_groups, axis=1)

    def _compute_relative_levels(self, levels: Floats) -> Floats:
        """Compare each level with the previous frame's, and with the recent maximum and minimum."""
        if self._level_history is None:
            self._level_history = np.full(LEVEL_HISTORY_FRAMES, levels[0])
        history = np.concatenate([self._level_history, levels])
        self._level_history = history[-LEVEL_HISTORY_FRAMES:]
        context = sliding_window_view(history, LEVEL_HISTORY_FRAMES + 1)
        references = np.stack([context[:, -2], context.max(axis=1), context.min(axis=1)], axis=1)
        return np.asarray((levels[:, None] - references).clip(-5, 5) / 2)

    def _compute_spectral_flux(self, log_spectra: Floats) -> Floats:
        """Compute the mean absolute change in each band over two frames."""
        history = np.concatenate([self._spectrum_history, log_spectra.clip(min=0)])
        self._spectrum_history = history[-2:]
        flux = np.abs(history[2:] - history[:-2])
        return np.asarray(flux.reshape(len(flux), _FLUX_BAND_COUNT, -1).mean(axis=2) * 5)


def _compute_periodicity(normalized_power: Floats) -> Floats:
    """Compute the height and the log lag of the generalized autocorrelation's peak."""
    magnitude = np.sqrt(np.pad(normalized_power, ((0, 0), (_FFT_BINS.start, 0)))[:, :129])
    autocorrelation = np.fft.irfft(magnitude)[:, _PITCH_LAGS]
    log_lag = np.log1p(autocorrelation.argmax(axis=1), dtype=np.float32)
    return np.stack([autocorrelation.max(axis=1) * 5, log_lag / 4], axis=1)
