"""Graph Neural Network-Based Speech Emotion Recognition: A Fusion of Skip Graph Convolutional Networks and
Graph Attention Networks.

docs/papers/skipgcngat.md lists the deviations from the paper.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from tonewise.runtime.features import Descriptors
from tonewise.training.front_end import Input
from tonewise.training.network import Network
from tonewise.training.recipe import Recipe
from tonewise.training.recipes.common import (
    BASE_FRAME_PAPER_PRESET,
    FrameInput,
    FrameSettings,
    get_next_nodes,
    get_previous_nodes,
    select_inputs,
)
from tonewise.training.recipes.prosody_injection import ProsodyInjection
from tonewise.training.settings import Fraction

EMBEDDING_DIM = 64


@dataclass(frozen=True, kw_only=True)
class SkipGcnGatSettings(FrameSettings):
    width: PositiveInt = 48
    depth: PositiveInt = 2  # Layers in each of the two SkipGCN modules.
    skips: bool = True
    gat_layers: NonNegativeInt = 1
    heads: PositiveInt = 4
    merge: bool = True  # Add the first module's output to the second's.
    pooling: Literal["mean", "sum"] = "mean"  # A sum scales with the duration, so it cannot train on crops.

    stride: PositiveInt = 4
    offset: NonNegativeFloat = 0.1
    epochs: PositiveInt = 40
    dropout: Fraction = 0.2


PAPER_PRESET = BASE_FRAME_PAPER_PRESET | {
    "width": 96,
    "depth": 3,
    "pooling": "sum",
    "dropout": 0.6,
    "optimiser": "adamw",
    "learning_rate": 5e-4,
    "weight_decay": 1e-4,
    "schedule": "plateau",
    "decay_epochs": 10,
    "batch_size": 128,
    "epochs": 200,
    "patience": 30,
}


def build_inputs(settings: SkipGcnGatSettings) -> list[Input]:
    return select_inputs(settings, Descriptors())


def apply_laplacian(nodes: Tensor) -> Tensor:
    """Multiply the nodes by the normalized Laplacian of an undirected cycle graph (Eqs. 3-4)."""
    return nodes - (get_previous_nodes(nodes) + get_next_nodes(nodes)) / 2


class SkipGcnLayer(nn.Module):
    """Eqs. 7-9."""

    def __init__(self, node_dim: int, *, use_skips: bool) -> None:
        super().__init__()
        self.use_skips = use_skips
        self.projection = nn.Linear(node_dim, node_dim, bias=False)
        self.mlp = nn.Sequential(nn.Linear(node_dim, node_dim), nn.ReLU(), nn.Linear(node_dim, node_dim))

    def forward(self, nodes: Tensor) -> Tensor:
        convolved = self.projection(apply_laplacian(nodes)).relu()
        nodes = nodes + convolved if self.use_skips else convolved
        transformed: Tensor = self.mlp(nodes)
        return nodes + transformed if self.use_skips else transformed


class GatLayer(nn.Module):
    """Each node attends to itself and its two neighbors (Eqs. 12-15)."""

    def __init__(self, node_dim: int, head_count: int) -> None:
        super().__init__()
        self.node_dim, head_dim = node_dim, math.ceil(node_dim / head_count)
        self.projection = nn.Linear(node_dim, head_count * head_dim, bias=False)
        # Index 0 scores the target node and index 1 the source node.
        self.attention_vectors = nn.Parameter(torch.randn(2, head_count, head_dim) * head_dim**-0.5)

    def compute_attention(self, values: Tensor) -> Tensor:
        """Return the weights of the previous, same and next node, (3, batch, nodes, heads)."""
        target, source = ((values * vector).sum(3) for vector in self.attention_vectors)
        scores = target + torch.stack([get_previous_nodes(source), source, get_next_nodes(source)])
        return nn.functional.leaky_relu(scores, 0.2).softmax(0)

    def forward(self, nodes: Tensor) -> Tensor:
        values = self.projection(nodes).reshape(nodes.shape[0], -1, *self.attention_vectors.shape[1:])
        weights = self.compute_attention(values)[..., None]
        aggregated = (
            weights[0] * get_previous_nodes(values)
            + weights[1] * values
            + weights[2] * get_next_nodes(values)
        )
        # If the head count does not divide `node_dim`, the last head is truncated.
        return nn.functional.elu(aggregated.flatten(2)[..., : self.node_dim])


class SkipGcnGat(Network):
    def __init__(self, settings: SkipGcnGatSettings, input_dims: Mapping[str, int], class_count: int) -> None:
        super().__init__()
        node_dim, self.merge, self.pooling = settings.width, settings.merge, settings.pooling
        self.frame_input = FrameInput("descriptors", settings, input_dims)
        self.input_projection = nn.Linear(self.frame_input.feature_dim, node_dim)
        self.gcn1, self.gcn2 = (
            nn.Sequential(*(SkipGcnLayer(node_dim, use_skips=settings.skips) for _ in range(settings.depth)))
            for _ in range(2)
        )
        self.gat = nn.Sequential(*(GatLayer(node_dim, settings.heads) for _ in range(settings.gat_layers)))
        self.mlp = nn.Sequential()
        for dim in (node_dim, EMBEDDING_DIM):
            self.mlp.extend(
                [nn.Linear(node_dim, dim), nn.BatchNorm1d(dim), nn.ReLU(), nn.Dropout(settings.dropout)]
            )
        self.classifier = nn.Linear(EMBEDDING_DIM, class_count)
        self.injection = ProsodyInjection(input_dims, class_count)

    def forward(self, prosody: Tensor | None = None, **inputs: Tensor) -> tuple[Tensor, Tensor]:
        gcn1_output = self.gcn1(self.input_projection(self.frame_input(inputs)))
        gcn2_output = self.gcn2(self.gat(gcn1_output))
        nodes = gcn1_output + gcn2_output if self.merge else gcn2_output
        embedding = self.mlp(nodes.sum(1) if self.pooling == "sum" else nodes.mean(1))
        return self.injection.forward(self.classifier(embedding), embedding, prosody)


RECIPE = Recipe(
    name="skipgcngat",
    settings=SkipGcnGatSettings(),
    inputs=build_inputs,
    network=SkipGcnGat,
    presets={"paper": PAPER_PRESET},
)
