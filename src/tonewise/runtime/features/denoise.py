"""Spectral subtraction and silence trimming."""

import numpy as np
from numpy.typing import NDArray

from tonewise.runtime.audio.waveform import Samples
from tonewise.runtime.features.stft import (
    EPSILON,
    build_hann_window,
    compute_mean_square,
    compute_power_spectrum,
    compute_spectrum,
    frame_signal,
    split_into_blocks,
)
from tonewise.runtime.types import Floats

FFT_SIZE, HOP_SAMPLES = 512, 128
HOPS_PER_FRAME = FFT_SIZE // HOP_SAMPLES
OVERSUBTRACTION_FACTOR = 3
MIN_POWER_GAIN = 0.01  # -20 dB.
TRIM_PAD_FRAMES = 6  # Preserves weak consonants at the boundaries of speech.


def subtract_noise(samples: Samples) -> Samples:
    """Subtract a stationary noise spectrum, which is estimated from the lowest-energy frames."""
    frames = frame_signal(np.pad(samples, (HOP_SAMPLES, 2 * HOP_SAMPLES)), FFT_SIZE, HOP_SAMPLES)
    window = build_hann_window(FFT_SIZE)
    noise_power = _estimate_noise_power(frames, window)
    synthesis_window = window / 1.5  # The overlapping squared windows sum to 1.5.
    output_hops, start = np.zeros((len(frames) + HOPS_PER_FRAME, HOP_SAMPLES), np.float32), 0
    for block in split_into_blocks(frames):
        spectrum = compute_spectrum(block, window, FFT_SIZE)
        power = np.square(np.abs(spectrum)) + EPSILON
        spectrum *= np.sqrt(
            np.maximum(power - OVERSUBTRACTION_FACTOR * noise_power, MIN_POWER_GAIN * power) / power
        )
        denoised = (np.fft.irfft(spectrum) * synthesis_window).reshape(-1, HOPS_PER_FRAME, HOP_SAMPLES)
        for hop_index in range(HOPS_PER_FRAME):  # Overlap-add.
            output_hops[start + hop_index :][: len(block)] += denoised[:, hop_index]
        start += len(block)
    return output_hops.ravel()[HOP_SAMPLES + FFT_SIZE // 2 :][: len(samples)]


def trim_silence(samples: Samples) -> Samples:
    """Remove silence, including pauses. The highest-energy frame is always retained."""
    power = compute_mean_square(frame_signal(samples, FFT_SIZE, HOP_SAMPLES))
    noise_floor, peak = power[_select_noise_frames(power)].mean(), power.max()
    # 8 dB above the noise floor, limited to between 15 and 45 dB below the peak.
    threshold = np.clip(noise_floor * 10**0.8, peak * 10**-4.5, peak * 10**-1.5)
    is_active = (power >= threshold).astype(np.float32)
    is_retained = frame_signal(is_active, 2 * TRIM_PAD_FRAMES + 1, 1)[:-1].any(axis=1)
    return samples[np.repeat(is_retained, HOP_SAMPLES)[: len(samples)]]


def _estimate_noise_power(frames: Floats, window: Floats) -> Floats:
    noise_indices = np.flatnonzero(_select_noise_frames(compute_mean_square(frames)))
    block_sums = [
        compute_power_spectrum(frames[indices], window, FFT_SIZE).sum(axis=0)
        for indices in split_into_blocks(noise_indices)
    ]
    return np.asarray(np.sum(block_sums, axis=0) / len(noise_indices))


def _select_noise_frames(power: Floats) -> NDArray[np.bool_]:
    """Mask the lowest-energy 10% of frames, excluding digital silence, which contains no noise."""
    has_signal = power >= 1e-10 * power.max()
    return np.asarray(has_signal & (power <= np.sort(power[has_signal])[has_signal.sum() // 10]))
