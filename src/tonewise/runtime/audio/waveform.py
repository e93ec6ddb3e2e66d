"""Validation of sample arrays, and their conversion to the internal format: mono float32."""

from numbers import Real
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from tonewise.runtime.errors import InputError, UsageError

SAMPLE_RATE = 16_000
MIN_SAMPLE_RATE, MAX_SAMPLE_RATE = 4_000, 768_000
MAX_CHANNELS = 64
MAX_PEAK = 2.0**31  # Admits unscaled 32-bit samples. Much larger values overflow float32 when squared.

Samples = NDArray[np.float32]
EMPTY_WAVEFORM: Samples = np.zeros(0, np.float32)


def validate_sample_rate(sample_rate: float | None) -> int:
    if sample_rate is None:
        raise UsageError("sample_rate is required when audio is an array, got None")
    if not (isinstance(sample_rate, Real) and MIN_SAMPLE_RATE <= sample_rate <= MAX_SAMPLE_RATE):
        raise UsageError(
            f"sample_rate must be from {MIN_SAMPLE_RATE} to {MAX_SAMPLE_RATE} Hz, got {sample_rate!r}"
        )
    return round(float(sample_rate))


def to_channels_first(array: Any, *, channels: int | None = None) -> NDArray[Any]:
    """Return a (channels, samples) view. The channel axis has length `channels`, or else is the shorter."""
    if isinstance(array, bytes | bytearray | memoryview):
        raise UsageError(
            f"samples must have a dtype, got {type(array).__name__}; pass numpy.frombuffer(data, 'int16')"
        )
    if hasattr(array, "detach"):  # A torch tensor may require gradients, be on a GPU, or be bfloat16.
        array = (array.float() if array.is_floating_point() else array).detach().cpu()
    try:
        samples = np.asarray(array)
    except ValueError as error:
        raise UsageError(
            f"samples must be one array, got a ragged {type(array).__name__}; pass sample_rate separately"
        ) from error
    if samples.ndim > 2:  # For example, a batch of size 1.
        samples = np.atleast_1d(samples.squeeze())
    if samples.dtype.kind not in "iuf" or not 1 <= samples.ndim <= 2:
        raise UsageError(
            f"samples must be a 1-D or 2-D integer or float array, got dtype={samples.dtype}, "
            f"shape={samples.shape}"
        )
    if samples.ndim == 1 or samples.size == 0:
        return samples.reshape(1, -1)
    if channels is None or channels not in samples.shape:
        channels = min(samples.shape)
    if channels > MAX_CHANNELS:
        raise UsageError(f"samples must have at most {MAX_CHANNELS} channels, got shape={samples.shape}")
    return samples.T if samples.shape[1] == channels else samples


def to_float32(samples: NDArray[Any]) -> Samples:
    """Return a contiguous float32 copy. Integers are scaled to [-1, 1)."""
    if samples.dtype.kind == "f":
        peak = float(np.abs(samples).max(initial=0))
        if not peak <= MAX_PEAK:
            raise InputError(
                f"samples must not be NaN or exceed {MAX_PEAK:g} in magnitude, got peak={peak:g}"
            )
        return samples.astype(np.float32, order="C")
    converted = samples.astype(np.float32, order="C")
    full_scale = 2.0 ** (8 * samples.itemsize - 1)
    if samples.dtype.kind == "u":
        converted -= full_scale
    converted /= min(full_scale, MAX_PEAK)  # int64 arrays come from Python integers, not from 64-bit PCM.
    return converted


def downmix_to_mono(channels: Samples) -> Samples:
    mono: Samples = channels[0] if len(channels) == 1 else channels.mean(axis=0)
    return mono


def make_audio_frame(samples: Samples, sample_rate: int = SAMPLE_RATE) -> av.AudioFrame:
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples)[None], "flt", "mono")
    frame.sample_rate = sample_rate
    return frame
