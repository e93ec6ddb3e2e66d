"""Energy Efficient Graph-Based Hybrid Learning for Speech Emotion Recognition on Humanoid Robot.

docs/papers/hybridemonet.md lists the deviations from the paper.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from tonewise.runtime.errors import UsageError
from tonewise.runtime.features import Descriptors, Mfcc
from tonewise.training.front_end import Input
from tonewise.training.network import Batch, Network, compute_cross_entropy
from tonewise.training.recipe import Recipe
from tonewise.training.recipes.common import (
    BASE_FRAME_PAPER_PRESET,
    FrameInput,
    FrameSettings,
    get_previous_nodes,
    select_inputs,
)
from tonewise.training.recipes.prosody_injection import ProsodyInjection
from tonewise.training.settings import AugmentationName, Balancing, Fraction, Settings


@dataclass(frozen=True, kw_only=True)
class HybridSettings(FrameSettings):
    branches: Literal["both", "cnn", "gcn"] = "both"
    coefficients: PositiveInt = 20
    kernels: tuple[PositiveInt, ...] = (3, 4, 5)  # Kernel sizes, in frames.
    filters: PositiveInt = 48  # Output channels per kernel size.
    lstm_width: PositiveInt = 16
    gcn_width: PositiveInt = 64
    fusion_width: PositiveInt = 128
    branch_share: Fraction = 0.75  # Fraction of the epochs that pretrain the branches; 0 for joint training.
    denoise: bool = False  # Denoising lowers accuracy on clean recordings.

    stride: PositiveInt = 3
    offset: NonNegativeFloat = 0.4
    weight_decay: NonNegativeFloat = 0.2
    epochs: PositiveInt = 40
    learning_rate: PositiveFloat = 6e-3
    dropout: Fraction = 0.3
    balance: Balancing = "resample"
    augment: tuple[AugmentationName, ...] = ("pitch", "stretch")

    @property
    def branch_names(self) -> tuple[str, ...]:
        return ("cnn", "gcn") if self.branches == "both" else (self.branches,)


PAPER_PRESET = BASE_FRAME_PAPER_PRESET | {
    "coefficients": 40,
    "denoise": True,
    "augment": ("pitch", "stretch", "noise"),
    "filters": 64,
    "lstm_width": 32,
    "learning_rate": 1e-3,
    "weight_decay": 1e-5,
    "batch_size": 32,
    "epochs": 40,
    "branch_share": 0.5,
    "patience": 5,
    "monitor": "loss",
    "balance": "resample",
    "copies": 3,
}


def build_inputs(settings: HybridSettings) -> list[Input]:
    if not settings.kernels:
        raise UsageError("kernels must list at least one kernel size, such as 3,4,5, got an empty list")
    features = {
        "cnn": Mfcc(coefficients=settings.coefficients, denoise=settings.denoise),
        "gcn": Descriptors(denoise=settings.denoise),
    }
    return select_inputs(settings, *(features[name] for name in settings.branch_names))


def pool_mean_and_std(sequence: Tensor) -> Tensor:
    """Pool over axis 1. The paper flattens that axis instead, which requires a fixed input length."""
    mean = sequence.mean(1)
    return torch.cat([mean, ((sequence - mean[:, None]).square().mean(1) + 1e-4).sqrt()], 1)


class CnnBranch(nn.Module):
    def __init__(self, settings: HybridSettings, input_dims: Mapping[str, int]) -> None:
        super().__init__()
        self.frame_input = FrameInput("mfcc", settings, input_dims)
        self.padding = max(settings.kernels) // 2  # Makes a one-frame input cover the largest kernel.
        self.convolutions = nn.ModuleList(
            nn.Conv1d(self.frame_input.feature_dim, settings.filters, kernel_size)
            for kernel_size in settings.kernels
        )
        self.output_dim = 2 * settings.filters * len(settings.kernels)

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        frames = nn.functional.pad(self.frame_input(inputs).transpose(1, 2), (self.padding, self.padding))
        activations = (convolution(frames).relu().transpose(1, 2) for convolution in self.convolutions)
        return torch.cat([pool_mean_and_std(activation) for activation in activations], 1)


class GcnBranch(nn.Module):
    """Two graph convolutions on a directed cycle graph, with edge weights predicted by an LSTM."""

    def __init__(self, settings: HybridSettings, input_dims: Mapping[str, int]) -> None:
        super().__init__()
        self.frame_input = FrameInput("descriptors", settings, input_dims)
        feature_dim, node_dim = self.frame_input.feature_dim, settings.gcn_width
        self.lstm = nn.LSTM(feature_dim, settings.lstm_width, batch_first=True)
        self.edge_scorer = nn.Linear(settings.lstm_width, 1)
        self.convolutions = nn.ModuleList([nn.Linear(feature_dim, node_dim), nn.Linear(node_dim, node_dim)])
        self.output_dim = 4 * node_dim

    def compute_edge_weights(self, nodes: Tensor) -> Tensor:
        """Return the weight of the edge from each node's predecessor to the node, (batch, nodes, 1)."""
        return torch.sigmoid(self.edge_scorer(self.lstm(nodes)[0]))

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        nodes, layer_statistics = self.frame_input(inputs), []
        edge_weights = self.compute_edge_weights(nodes)
        for convolution in self.convolutions:
            aggregated = (nodes + edge_weights * get_previous_nodes(nodes)) / (1 + edge_weights)
            nodes = convolution(aggregated).relu()
            layer_statistics.append(pool_mean_and_std(nodes))
        return torch.cat(layer_statistics, 1)


class HybridEmoNet(Network):
    def __init__(self, settings: HybridSettings, input_dims: Mapping[str, int], class_count: int) -> None:
        super().__init__()
        branches = [
            CnnBranch(settings, input_dims) if name == "cnn" else GcnBranch(settings, input_dims)
            for name in settings.branch_names
        ]
        branch_dims = [branch.output_dim for branch in branches]
        self.branches = nn.ModuleList(branches)
        self.norms = nn.ModuleList(nn.BatchNorm1d(dim, affine=False) for dim in branch_dims)
        self.branch_classifiers = nn.ModuleList(
            nn.Sequential(nn.Dropout(settings.dropout), nn.Linear(dim, class_count)) for dim in branch_dims
        )
        self.has_fusion, self.branch_epochs, self.epoch = len(branches) > 1, 0, 0
        if self.has_fusion:
            self.branch_epochs = int(settings.branch_share * settings.epochs)
            self.branch_weights = nn.Parameter(torch.ones(2))
            self.fusion = nn.Sequential(
                nn.Linear(sum(branch_dims), settings.fusion_width), nn.ReLU(), nn.Dropout(settings.dropout)
            )
            self.classifier = nn.Linear(settings.fusion_width, class_count)
        self.injection = ProsodyInjection(input_dims, class_count)

    def compute_branch_features(self, inputs: Mapping[str, Tensor]) -> list[Tensor]:
        return [norm(branch(inputs)) for branch, norm in zip(self.branches, self.norms, strict=True)]

    def forward(self, prosody: Tensor | None = None, **inputs: Tensor) -> tuple[Tensor, Tensor]:
        features = self.compute_branch_features(inputs)
        if not self.has_fusion:
            return self.injection.forward(self.branch_classifiers[0](features[0]), features[0], prosody)
        weighted_features = [self.branch_weights[index] * features[index] for index in range(2)]
        embedding = self.fusion(torch.cat(weighted_features, 1))
        return self.injection.forward(self.classifier(embedding), embedding, prosody)

    def loss(self, batch: Batch, settings: Settings) -> tuple[Tensor, Tensor]:
        if self.epoch >= self.branch_epochs:
            return super().loss(batch, settings)
        # The branches have no parameters in common, so the summed loss trains them independently.
        features = self.compute_branch_features(batch.inputs)
        cnn_logits, gcn_logits = (self.branch_classifiers[index](features[index]) for index in range(2))
        cnn_loss = compute_cross_entropy(cnn_logits, batch, settings)
        gcn_loss = compute_cross_entropy(gcn_logits, batch, settings)
        return cnn_loss + gcn_loss, cnn_logits + gcn_logits

    def begin_epoch(self, epoch: int, settings: Settings) -> None:
        self.epoch = epoch
        self.branches.requires_grad_(not 0 < self.branch_epochs <= epoch)

    def get_warmup_epochs(self, settings: Settings) -> int:
        return self.branch_epochs


RECIPE = Recipe(
    name="hybridemonet",
    settings=HybridSettings(),
    inputs=build_inputs,
    network=HybridEmoNet,
    presets={"paper": PAPER_PRESET},
)
