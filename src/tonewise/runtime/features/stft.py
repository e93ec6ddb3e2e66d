"""Framing, spectra and the other frame-level operations that features share."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tonewise.runtime.types import Floats

EPSILON = 1e-30  # Prevents division by zero on digital silence.
BLOCK_FRAMES = 128
TILE_ROWS = 16
_MAX_SERIAL_MULTIPLY_ADDS = 1 << 18  # For larger products OpenBLAS wakes its threads, which then spin.


def frame_signal(samples: Floats, frame_length: int, hop_samples: int) -> Floats:
    """Return `1 + len(samples) // hop_samples` zero-padded frames, centered on multiples of the hop."""
    padded = np.zeros(len(samples) + frame_length, np.float32)
    padded[frame_length // 2 :][: len(samples)] = samples
    return sliding_window_view(padded, frame_length)[::hop_samples]


def split_into_blocks(frames: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """Split along axis 0. Small blocks fit in the CPU cache, and bound the memory for long recordings."""
    return (frames[start : start + BLOCK_FRAMES] for start in range(0, max(1, len(frames)), BLOCK_FRAMES))


def map_blocks(function: Callable[[NDArray[Any]], NDArray[Any]], frames: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate([function(block) for block in split_into_blocks(frames)])


def build_hann_window(length: int) -> Floats:
    return np.hanning(length + 1)[:-1].astype(np.float32)


def compute_spectrum(frames: Floats, window: Floats, fft_size: int) -> NDArray[np.complex64]:
    # NumPy's FFT is several times faster on already padded input, and stays in float32 only if it scales.
    padded = np.zeros((len(frames), fft_size), np.float32)
    np.multiply(frames, window * fft_size, out=padded[:, : len(window)])
    return np.fft.rfft(padded, norm="forward").astype(np.complex64, copy=False)


def compute_power_spectrum(frames: Floats, window: Floats, fft_size: int) -> Floats:
    return np.square(np.abs(compute_spectrum(frames, window, fft_size)))


def compute_mean_square(frames: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", frames, frames) / frames.shape[1])


def power_to_db(power: Floats) -> Floats:
    """Convert with a floor 80 dB below the maximum, so that digital silence is not an outlier."""
    levels_db: Floats = 10 * np.log10(np.maximum(power, max(1e-10, 1e-8 * float(power.max()))))
    return levels_db


def matmul_single_threaded(left: Floats, right: Floats) -> Floats:
    """Compute `left @ right` in tiles that are small enough for OpenBLAS to stay on the calling thread.

    A threadpoolctl limit is not equivalent: with NumPy's OpenBLAS it is process-wide, so it would throttle
    the host application, and concurrent calls could restore the wrong value.
    """
    row_count, (inner_dim, column_count) = len(left), right.shape
    tile_columns = 16 * max(1, _MAX_SERIAL_MULTIPLY_ADDS // (16 * TILE_ROWS * inner_dim))
    if padding_rows := -row_count % TILE_ROWS:
        left = np.concatenate([left, np.zeros((padding_rows, inner_dim), np.float32)])
    tiles = left.reshape(-1, TILE_ROWS, inner_dim)
    result = np.empty((len(tiles), TILE_ROWS, column_count), np.float32)
    for start in range(0, column_count, tile_columns):
        columns = slice(start, start + tile_columns)
        np.matmul(tiles, right[:, columns], out=result[..., columns])
    return result.reshape(-1, column_count)[:row_count]


def smooth_frames(values: Floats) -> Floats:
    """Apply a three-frame moving average."""
    return np.asarray((_shift_frames(values, -1) + values + _shift_frames(values, 1)) / 3)


def compute_deltas(values: Floats) -> Floats:
    """Compute the regression slope over five frames, in units per frame."""
    inner, outer = (_shift_frames(values, offset) - _shift_frames(values, -offset) for offset in (1, 2))
    return np.asarray((inner + 2 * outer) / 10)


def _shift_frames(values: Floats, offset: int) -> Floats:
    return values.take(np.arange(len(values)) + offset, axis=0, mode="clip")
