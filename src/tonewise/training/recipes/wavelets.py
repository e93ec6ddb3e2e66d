"""A discrete wavelet transform with learnable filters and thresholds."""

import math
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

TAP_COUNT = 20
BLOCK_SAMPLES = 32
KernelMode = Literal["fixed", "shared", "per-level", "free"]


def design_daubechies_filter(vanishing_moments: int) -> Tensor:
    """Return the minimum-phase low-pass filter of `2 * vanishing_moments` taps, by spectral factorization."""
    half_band_roots = np.roots(
        [math.comb(vanishing_moments - 1 + power, power) for power in reversed(range(vanishing_moments))]
    )
    inner_zeros = [min(np.roots([1, 4 * root - 2, 1]), key=abs) for root in half_band_roots]
    taps = np.poly([*[-1] * vanishing_moments, *inner_zeros]).real
    return torch.tensor(taps * math.sqrt(2) / taps.sum(), dtype=torch.float32)


def derive_high_pass(low_pass: Tensor) -> Tensor:
    """Return the quadrature mirror filter: `low_pass` reversed, with alternating signs."""
    return low_pass.flip(-1) * low_pass.new_tensor([1, -1] * (TAP_COUNT // 2))


def design_band_pass_filters(filter_count: int, tap_count: int) -> Tensor:
    """Return Hann-windowed cosines with evenly spaced center frequencies, (filter_count, tap_count)."""
    centered_taps = torch.arange(tap_count) - (tap_count - 1) / 2
    angles = torch.outer(torch.arange(filter_count) + 0.5, centered_taps) * math.pi / filter_count
    return angles.cos() * torch.hann_window(tap_count + 2, periodic=False)[1:-1]


def apply_filters(signal: Tensor, filters: Tensor, stride: int) -> Tensor:
    """Convolve (batch, samples) with (filter_count, tap_count), giving (batch, filter_count, steps).

    Equivalent to a padded conv1d. Treating blocks of samples as channels makes it several times faster to
    train than a single-channel convolution.
    """
    filter_count, tap_count = map(int, filters.shape)
    block = BLOCK_SAMPLES
    tap_indices = block + torch.arange(2 * block) - torch.arange(0, block, stride)[:, None]
    shifted = nn.functional.pad(filters, (block, 2 * block - tap_count))[:, tap_indices].transpose(0, 1)
    padded = nn.functional.pad(signal, (tap_count // 2, 2 * block))
    blocks = padded[:, : padded.shape[1] // block * block].reshape(signal.shape[0], 1, -1, block)
    outputs = nn.functional.conv2d(
        blocks.permute(0, 3, 1, 2),
        shifted.reshape(filter_count * block // stride, 1, 2, block).permute(0, 3, 1, 2),
    )
    steps = outputs.permute(0, 2, 3, 1).reshape(signal.shape[0], -1, filter_count)
    return steps[:, : signal.shape[1] // stride + 1].transpose(1, 2)


class Laht(nn.Module):
    """Learnable asymmetric hard threshold: attenuates values between -q and p."""

    def __init__(self, threshold: float, sharpness: float) -> None:
        super().__init__()
        self.thresholds = nn.Parameter(torch.full((2,), float(threshold)))  # p and q.
        self.sharpness = nn.Parameter(torch.full((2,), float(sharpness)))

    def forward(self, values: Tensor) -> Tensor:
        positive_gate = torch.sigmoid(self.sharpness[0] * (values - self.thresholds[0]))
        negative_gate = torch.sigmoid(-self.sharpness[1] * (values + self.thresholds[1]))
        return values * (positive_gate + negative_gate)


class WaveletCascade(nn.Module):
    """Splits (batch, samples) into `level_count + 1` bands, highest first. Initialized to db10."""

    def __init__(self, level_count: int, kernel_mode: KernelMode) -> None:
        super().__init__()
        self.level_count = level_count
        filter_count = 1 if kernel_mode in ("fixed", "shared") else level_count
        low_pass = design_daubechies_filter(TAP_COUNT // 2).repeat(filter_count, 1)
        self.low_pass = nn.Buffer(low_pass) if kernel_mode == "fixed" else nn.Parameter(low_pass)
        self.high_pass = nn.Parameter(derive_high_pass(low_pass)) if kernel_mode == "free" else None

    def stack_filters(self) -> Tensor:
        """Return each level's low-pass and high-pass filter, (level_count, 2, TAP_COUNT)."""
        high_pass = derive_high_pass(self.low_pass) if self.high_pass is None else self.high_pass
        return torch.stack([self.low_pass, high_pass], 1).expand(self.level_count, 2, TAP_COUNT)

    def forward(self, signal: Tensor) -> list[Tensor]:
        approximation, details = signal, []
        for filter_pair in self.stack_filters().unbind():
            approximation, detail = apply_filters(approximation, filter_pair, 2).unbind(1)
            details.append(detail)
        return [*details, approximation]
