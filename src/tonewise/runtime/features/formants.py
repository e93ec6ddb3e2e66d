"""The first three formants, by linear prediction (LPC) with Praat's defaults."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from tonewise.runtime.audio.waveform import SAMPLE_RATE, Samples
from tonewise.runtime.features.stft import EPSILON, compute_power_spectrum, frame_signal, map_blocks
from tonewise.runtime.types import Floats

FRAME_SAMPLES = 800
LPC_ORDER = 10
CEILING_HZ = 5500
PRE_EMPHASIS_HZ = 50
MARGIN_HZ = 50  # Poles this close to 0 Hz or to the ceiling are not formants.
FFT_BIN_COUNT = CEILING_HZ * FRAME_SAMPLES // SAMPLE_RATE + 1


def estimate_formants(samples: Samples, hop_samples: int, frame_indices: NDArray[np.intp]) -> Floats:
    """Return F1 to F3 in Hz, with shape (len(frame_indices), 3). A missing formant is `CEILING_HZ`."""
    emphasized = samples.copy()
    emphasized[1:] -= np.float32(np.exp(-2 * np.pi * PRE_EMPHASIS_HZ / SAMPLE_RATE)) * samples[:-1]
    frames = frame_signal(emphasized, FRAME_SAMPLES, hop_samples)
    return map_blocks(lambda indices: _find_lpc_resonances(frames[indices]), frame_indices)


def _find_lpc_resonances(frames: Floats) -> Floats:
    window, tilt = _get_window_and_tilt()
    # The spectrum below the ceiling gives the autocorrelation of the signal resampled to twice the ceiling.
    power = compute_power_spectrum(frames, window, FRAME_SAMPLES)[:, :FFT_BIN_COUNT] * tilt
    autocorrelation = np.fft.irfft(power)[:, : LPC_ORDER + 1]
    # Regularization: the normal equations of a pure tone are singular.
    autocorrelation[:, 0] = autocorrelation[:, 0] * (1 + 1e-9) + EPSILON
    lags = np.arange(LPC_ORDER)
    toeplitz_matrices = autocorrelation[:, np.abs(lags[:, None] - lags)]
    coefficients = np.linalg.solve(toeplitz_matrices, autocorrelation[:, 1:, None])
    companion_matrices = np.tile(np.eye(LPC_ORDER, k=-1), (len(frames), 1, 1))
    companion_matrices[:, 0] = coefficients[..., 0]
    frequencies_hz = np.angle(np.linalg.eigvals(companion_matrices)) * CEILING_HZ / np.pi
    frequencies_hz[(frequencies_hz < MARGIN_HZ) | (frequencies_hz > CEILING_HZ - MARGIN_HZ)] = CEILING_HZ
    return np.sort(frequencies_hz, axis=1)[:, :3].astype(np.float32)


@cache
def _get_window_and_tilt() -> tuple[Floats, Floats]:
    """Return a Gaussian window, and the tilt that maps pre-emphasis at 16 kHz to that after resampling."""
    window = np.exp(-48 * np.linspace(-0.5, 0.5, FRAME_SAMPLES) ** 2)
    exponents = -2 * np.pi * (PRE_EMPHASIS_HZ + 1j * np.linspace(0, CEILING_HZ, FFT_BIN_COUNT))
    tilt = np.abs(np.expm1(exponents / (2 * CEILING_HZ)) / np.expm1(exponents / SAMPLE_RATE)) ** 2
    return window.astype(np.float32), tilt
