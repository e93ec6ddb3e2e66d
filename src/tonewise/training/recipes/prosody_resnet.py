"""Enhancing Embedded Space with Low-Level Features for Speech Emotion Recognition.

docs/papers/prosody-resnet.md lists the deviations from the paper.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from tonewise.runtime.errors import UsageError
from tonewise.runtime.features import Cqt, Mel, Prosody
from tonewise.training.front_end import Input
from tonewise.training.network import Network
from tonewise.training.recipe import Recipe
from tonewise.training.recipes.common import BASE_FRAME_PAPER_PRESET, FrameInput, FrameSettings, select_inputs
from tonewise.training.recipes.prosody_injection import ProsodyInjection

BLOCK_COUNTS = {  # Per stage, by depth (He et al., 2016).
    10: (1, 1, 1, 1),
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
}
MIN_BOTTLENECK_DEPTH = 50


@dataclass(frozen=True, kw_only=True)
class ResNetSettings(FrameSettings):
    spectrogram: Literal["cqt", "mel"] = "cqt"
    depth: int = 10
    width: PositiveInt = 12  # Channels of the first stage.
    embedding: PositiveInt = 128  # Embedding size, including the prosody features: the paper's M.

    prosody: bool = True
    stride: PositiveInt = 2
    offset: NonNegativeFloat = 0.2
    learning_rate: PositiveFloat = 6e-3


PAPER_PRESET = BASE_FRAME_PAPER_PRESET | {
    "depth": 152,
    "width": 64,
    "dropout": 0,
    "learning_rate": 1e-3,
    "batch_size": 32,
    "epochs": 100,
    "patience": 100,
    "bf16": True,
}


def build_inputs(settings: ResNetSettings) -> list[Input]:
    if settings.depth not in BLOCK_COUNTS:
        raise UsageError(f"depth must be one of {', '.join(map(str, BLOCK_COUNTS))}, got {settings.depth}")
    if settings.prosody and settings.embedding <= (prosody_dim := len(Prosody().columns)):
        raise UsageError(
            f"embedding must exceed the {prosody_dim} prosody features, got {settings.embedding}; "
            "increase it, or set prosody=false"
        )
    return select_inputs(settings, Cqt() if settings.spectrogram == "cqt" else Mel())


def build_conv_norm(in_channels: int, out_channels: int, kernel_size: int, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(in_channels, out_channels, kernel_size, stride, kernel_size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(out_channels))


class ResidualBlock(nn.Module):
    def __init__(self, in_channels: int, channels: int, stride: int, *, bottleneck: bool) -> None:
        super().__init__()
        self.out_channels = 4 * channels if bottleneck else channels
        if bottleneck:
            layers = [
                build_conv_norm(in_channels, channels, 1),
                nn.ReLU(),
                build_conv_norm(channels, channels, 3, stride),
            ]
        else:
            layers = [build_conv_norm(in_channels, channels, 3, stride)]
        output_layer = build_conv_norm(channels, self.out_channels, 1 if bottleneck else 3)
        nn.init.zeros_(output_layer.get_parameter("1.weight"))  # The block initially reduces to its shortcut.
        self.residual = nn.Sequential(*layers, nn.ReLU(), output_layer)
        preserves_shape = stride == 1 and in_channels == self.out_channels
        self.shortcut = (
            nn.Identity() if preserves_shape else build_conv_norm(in_channels, self.out_channels, 1, stride)
        )

    def forward(self, feature_map: Tensor) -> Tensor:
        return torch.relu(self.residual(feature_map) + self.shortcut(feature_map))


class ProsodyResNet(Network):
    def __init__(self, settings: ResNetSettings, input_dims: Mapping[str, int], class_count: int) -> None:
        super().__init__()
        self.frame_input = FrameInput(settings.spectrogram, settings, input_dims)
        channels, bottleneck = settings.width, settings.depth >= MIN_BOTTLENECK_DEPTH
        self.backbone = nn.Sequential(build_conv_norm(1, channels, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1))
        for stage_index, block_count in enumerate(BLOCK_COUNTS[settings.depth]):
            for block_index in range(block_count):
                stride = 2 if stage_index > 0 and block_index == 0 else 1
                block = ResidualBlock(channels, settings.width << stage_index, stride, bottleneck=bottleneck)
                self.backbone.append(block)
                channels = block.out_channels
        self.backbone.to(memory_format=torch.channels_last)
        self.injection = ProsodyInjection(input_dims, class_count)
        projection_dim = settings.embedding - self.injection.prosody_dim
        self.projection = nn.Sequential(nn.Dropout(settings.dropout), nn.Linear(channels, projection_dim))
        self.classifier = nn.Linear(projection_dim, class_count)

    def forward(self, prosody: Tensor | None = None, **inputs: Tensor) -> tuple[Tensor, Tensor]:
        embedding = self.projection(self.backbone(self.frame_input(inputs)[:, None]).mean((2, 3)))
        return self.injection.forward(self.classifier(embedding), embedding, prosody)


RECIPE = Recipe(
    name="prosody-resnet",
    settings=ResNetSettings(),
    inputs=build_inputs,
    network=ProsodyResNet,
    presets={"paper": PAPER_PRESET},
)
