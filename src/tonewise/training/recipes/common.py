"""Settings, input selection and layers shared by the papers' recipes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from tonewise.runtime.features import Feature, Prosody
from tonewise.training.front_end import Encoder, EncoderSize, Input
from tonewise.training.network import Standardise
from tonewise.training.settings import AugmentationName, Fraction, Settings


@dataclass(frozen=True, kw_only=True)
class PaperSettings(Settings):
    """The defaults target a corpus of a few hundred clips, trained on a CPU."""

    prosody: bool = False
    dropout: Fraction = 0.1

    learning_rate: PositiveFloat = 3e-3
    label_smoothing: Fraction = 0.1
    bf16: bool = False  # The `paper` presets of the wide networks enable it.
    validation_share: Fraction = 0.1
    patience: NonNegativeInt = 0  # One or two validation speakers are too few for early stopping.
    validate_every: PositiveInt = 5
    copies: NonNegativeInt = 2
    augment: tuple[AugmentationName, ...] = ("speed",)
    crop_s: NonNegativeFloat = 1.5


@dataclass(frozen=True, kw_only=True)
class FrameSettings(PaperSettings):
    offset: NonNegativeFloat = 0  # Standard deviation of a random per-clip shift of each normalized feature.
    encoder_frames: bool = False  # Replace the paper's features with the pretrained encoder's frames.
    encoder: EncoderSize = "base"
    encoder_layers: PositiveInt = 4
    stride: PositiveInt = 1  # Average pooling factor over the input frames.


# The base of every `paper` preset: it disables the regularization that the default presets add.
BASE_PAPER_PRESET: dict[str, Any] = {
    "label_smoothing": 0,
    "weight_decay": 0,
    "optimiser": "adam",
    "schedule": "constant",
    "balance": "none",
    "validate_every": 1,
    "copies": 0,
    "crop_s": 0,
}
BASE_FRAME_PAPER_PRESET = BASE_PAPER_PRESET | {"stride": 1, "offset": 0}


def select_inputs(settings: PaperSettings, *features: Feature) -> list[Input]:
    """Return `features`, or the encoder's frames if `encoder_frames` is set, plus prosody if enabled."""
    inputs: list[Input] = list(features)
    if isinstance(settings, FrameSettings) and settings.encoder_frames:
        inputs = [Encoder(size=settings.encoder, layers=settings.encoder_layers, gives=("frames",))]
    return [*inputs, Prosody()] if settings.prosody else inputs


class FrameInput(nn.Module):
    """Selects one frame-level input by name, then downsamples and normalizes it."""

    def __init__(self, feature_name: str, settings: FrameSettings, input_dims: Mapping[str, int]) -> None:
        super().__init__()
        self.input_name = "frames" if settings.encoder_frames else feature_name
        self.feature_dim = input_dims[self.input_name]
        self.stride, self.offset_std = settings.stride, settings.offset
        self.normalizer = Standardise(self.feature_dim)

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        frames = inputs[self.input_name]
        if self.stride > 1:
            frames = pool_average(frames.transpose(1, 2), self.stride).transpose(1, 2)
        frames = self.normalizer.forward(frames)
        if self.training:  # Simulates speaker and channel variation.
            frames = frames + self.offset_std * torch.randn_like(frames[:, :1])
        return frames


def pool_average(sequence: Tensor, pool_size: int) -> Tensor:
    """Average-pool the last axis. The final window may be partial, so the output is never empty."""
    return nn.functional.avg_pool1d(sequence, pool_size, ceil_mode=True, count_include_pad=False)


def get_previous_nodes(nodes: Tensor) -> Tensor:
    """Return each node's predecessor in a cycle graph along axis 1, without an adjacency matrix."""
    return torch.cat([nodes[:, -1:], nodes[:, :-1]], 1)


def get_next_nodes(nodes: Tensor) -> Tensor:
    return torch.cat([nodes[:, 1:], nodes[:, :1]], 1)
