"""LoRA adapters for the encoder. They are merged before quantization, so they add no inference time."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tonewise.runtime.models.whisper import Tensors

_SUFFIXES = (".down", ".up", ".scale")
_FLOAT64_PRECISION_BITS = 53
_INT8_PRODUCT_BITS = 14


@dataclass(frozen=True, eq=False)
class LoraAdapters:
    """Two int8 factors and their scale per adapted matrix. The rank is the last axis of all three."""

    tensors: Mapping[str, NDArray[Any]]

    def merge_into(self, tensors: Tensors) -> Tensors:
        """Return a copy of `tensors` with the low-rank updates added."""
        merged = dict(tensors)
        for name in tensors:
            if name + _SUFFIXES[0] in self.tensors:
                update = _multiply_factors(*(self.tensors[name + suffix] for suffix in _SUFFIXES))
                merged[name] = (tensors[name] + update).astype(np.float32)
        return merged


def _multiply_factors(
    down: NDArray[np.int8], up: NDArray[np.int8], scale: NDArray[np.float32]
) -> NDArray[np.float64]:
    """Compute `(down * scale) @ up.T` identically for every BLAS library, thread count and CPU.

    The scales are converted to fixed point, so every partial sum is an integer that float64 represents
    exactly, and the summation order has no effect.
    """
    scale_bits = _FLOAT64_PRECISION_BITS - _INT8_PRODUCT_BITS - len(scale).bit_length()
    exponent = math.frexp(np.abs(scale).max())[1] - scale_bits
    integer_scale = np.rint(np.ldexp(scale.astype(np.float64), -exponent))
    product: NDArray[np.float64] = (down.astype(np.float64) * integer_scale) @ up.T.astype(np.float64)
    return product * math.ldexp(1, exponent)
