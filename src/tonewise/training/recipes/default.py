"""The first layers of Whisper's encoder (Radford et al., 2022), statistics pooling, and a linear head."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import torch
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from tonewise.runtime.errors import UsageError
from tonewise.runtime.features import Prosody
from tonewise.training.encoders.whisper import (
    ENCODER_SHAPES,
    Dense,
    EncoderLayer,
    get_dense_weight_names,
    load_pretrained_weights,
    pool_statistics,
)
from tonewise.training.front_end import Encoder, EncoderSize, Input
from tonewise.training.network import Batch, Network, Standardise, split_parameter_groups
from tonewise.training.recipe import Recipe
from tonewise.training.settings import AugmentationName, Settings

RESIDUAL_WEIGHT = 0.35  # A higher weight improves in-domain accuracy but lowers cross-corpus accuracy.
PROSODY_GAIN = 3  # Otherwise thousands of encoder features would dominate the 99 prosody features.
LOGIT_SCALE = 8  # Scales regression outputs of 0 to 1 to approximate logits, before calibration.


@dataclass(frozen=True, kw_only=True)
class DefaultSettings(Settings):
    encoder: EncoderSize = "base"
    layers: PositiveInt = 4
    halve_after: NonNegativeInt = 0
    pooling: Literal["units", "moments", "attention"] = "units"
    hidden: NonNegativeInt = 0  # Hidden size of the residual MLP. Useful from a few thousand clips.
    prosody: bool = False
    tuned_layers: NonNegativeInt = 0  # How many of the last `layers` are fine-tuned.
    tuning_rate: PositiveFloat = 5e-5

    epochs: PositiveInt = 25
    batch_size: PositiveInt = 64
    learning_rate: PositiveFloat = 3e-3
    patience: NonNegativeInt = 0  # Early stopping on one or two speakers is worse than the last epoch.
    refit: bool = True
    copies: NonNegativeInt = 4
    augment: tuple[AugmentationName, ...] = ("speed", "crop", "room", "noise", "microphone")


def build_inputs(settings: DefaultSettings) -> list[Input]:
    _, depth = ENCODER_SHAPES[settings.encoder]
    if settings.layers > depth:
        raise UsageError(
            f"layers must be at most {depth} for encoder={settings.encoder}, got {settings.layers}"
        )
    if settings.tuned_layers >= settings.layers:
        raise UsageError(
            f"tuned_layers must be less than layers={settings.layers}, got {settings.tuned_layers}"
        )
    needs_frames = settings.tuned_layers or settings.pooling == "attention"
    encoder = Encoder(
        size=settings.encoder,
        layers=settings.layers - settings.tuned_layers,
        halve_after=settings.halve_after,
        gives=("statistics", "frames") if needs_frames else ("statistics",),
    )
    return [encoder, Prosody()] if settings.prosody else [encoder]


class ResidualMlp(nn.Module):
    """One hidden layer that predicts the residual of the linear classifier."""

    def __init__(self, input_dim: int, hidden_dim: int, class_count: int) -> None:
        super().__init__()
        self.hidden_layer = Dense(input_dim, hidden_dim, bias=False)
        self.output_layer = nn.Linear(hidden_dim, class_count, bias=False)
        nn.init.normal_(self.hidden_layer.weight, std=0.04)
        nn.init.zeros_(self.output_layer.weight)

    def forward(self, embedding: Tensor) -> Tensor:
        # The scale factors let these layers use the same learning rate as the linear classifier.
        residual: Tensor = 0.3 * self.output_layer(nn.functional.gelu(12 * self.hidden_layer(embedding)))
        return residual


class EncoderHead(Network):
    def __init__(self, settings: DefaultSettings, input_dims: Mapping[str, int], class_count: int) -> None:
        super().__init__()
        self.encoder_dim, _ = ENCODER_SHAPES[settings.encoder]
        self.pooling = settings.pooling
        self.tuned_layers = nn.ModuleList(
            EncoderLayer(self.encoder_dim) for _ in range(settings.tuned_layers)
        )
        for layer_index, layer in enumerate(self.tuned_layers, settings.layers - settings.tuned_layers):
            load_pretrained_weights(layer, settings.encoder, prefix=f"layers.{layer_index}.")
        pooled_dim = settings.layers * self.encoder_dim * (2 if self.pooling == "moments" else 6)
        if self.pooling == "attention":
            self.attention = nn.Sequential(
                Standardise(self.encoder_dim), nn.Linear(self.encoder_dim, 64), nn.Tanh(), nn.Linear(64, 4)
            )
            pooled_dim += 4 * self.encoder_dim
        prosody_dim = input_dims.get("prosody", 0)
        embedding_dim = pooled_dim + prosody_dim
        self.normalizer = Standardise(embedding_dim)
        self.classifier = nn.Linear(embedding_dim, class_count)
        self.gain = nn.Buffer(
            torch.cat([torch.ones(pooled_dim), torch.full([prosody_dim], PROSODY_GAIN)]), persistent=False
        )
        self.mlp = ResidualMlp(embedding_dim, settings.hidden, class_count) if settings.hidden else None
        nn.init.zeros_(self.classifier.weight)
        nn.init.constant_(self.classifier.bias, 1 / class_count)

    def compute_embedding(
        self, statistics: Tensor, frames: Tensor | None = None, prosody: Tensor | None = None
    ) -> Tensor:
        if frames is not None:
            for layer in self.tuned_layers:
                frames, ffn_activations = layer(frames)
                uniform_weights = torch.zeros_like(frames[:, None, :, 0]).softmax(2)
                statistics = torch.cat(
                    [statistics, pool_statistics(frames, ffn_activations, uniform_weights)], 1
                )
        if self.pooling == "moments":
            layer_statistics = statistics.reshape(statistics.shape[0], -1, 6 * self.encoder_dim)
            statistics = layer_statistics[..., : 2 * self.encoder_dim].flatten(1)
        if self.pooling == "attention":
            attention_weights = self.attention(frames).transpose(1, 2).softmax(2)
            statistics = torch.cat([statistics, (attention_weights @ frames).flatten(1)], 1)
        if prosody is not None:
            statistics = torch.cat([statistics, prosody], 1)
        # Soft clipping keeps outlier features, as from an unseen microphone, from dominating the logits.
        return 2 * (self.normalizer.forward(statistics) / 2).tanh()

    def forward(self, **inputs: Tensor) -> tuple[Tensor, Tensor]:
        embedding = self.compute_embedding(**inputs)
        return _combine_scores(*self._compute_scores(embedding)), embedding

    def loss(self, batch: Batch, settings: Settings) -> tuple[Tensor, Tensor]:
        # With more features than clips, squared error generalizes to new speakers better than cross-entropy.
        linear_scores, residual = self._compute_scores(self.compute_embedding(**batch.inputs))
        targets = nn.functional.one_hot(batch.classes, linear_scores.shape[1]) + batch.offsets
        errors = (linear_scores.float() - targets).square()
        if self.mlp:  # Detached, so that the linear classifier trains independently of the MLP.
            errors = errors + (linear_scores.detach().float() + residual - targets).square()
        return (errors.sum(1) * batch.weights).mean(), _combine_scores(linear_scores, residual)

    def parameter_groups(self, settings: Any) -> list[dict[str, Any]]:
        return split_parameter_groups(self, self.tuned_layers.parameters(), settings.tuning_rate)

    def get_int8_weight_names(self) -> set[str]:
        return get_dense_weight_names(self)

    def _compute_scores(self, embedding: Tensor) -> tuple[Tensor, Tensor | float]:
        scaled = embedding * (self.gain * self.classifier.in_features**-0.5)
        return self.classifier(scaled), self.mlp(scaled) if self.mlp else 0.0


def _combine_scores(linear_scores: Tensor, residual: Tensor | float) -> Tensor:
    return LOGIT_SCALE * (linear_scores + RESIDUAL_WEIGHT * residual)


RECIPE = Recipe(name="default", settings=DefaultSettings(), inputs=build_inputs, network=EncoderHead)
