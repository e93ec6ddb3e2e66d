"""Symmetric int8 weight quantization."""

import numpy as np
from numpy.typing import NDArray

# 7-bit range: x86 CPUs without VNNI sum two products in 16 bits, which larger weights would overflow.
MAX_QUANTIZED_WEIGHT = 63


def quantize_matrix(matrix: NDArray[np.float32]) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Return the quantized matrix and one scale per column."""
    scale = np.maximum(np.abs(matrix).max(axis=0), np.float32(1e-12)) / np.float32(MAX_QUANTIZED_WEIGHT)
    return np.rint(matrix / scale).astype(np.int8), scale
