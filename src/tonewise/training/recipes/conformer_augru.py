"""Speech Sentiment Analysis Using Hierarchical Conformer Networks.

docs/papers/conformer-augru.md lists the deviations from the paper.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from tonewise.runtime.errors import UsageError
from tonewise.runtime.features import Mfcc
from tonewise.training.front_end import Input
from tonewise.training.network import Batch, Network, compute_cross_entropy
from tonewise.training.recipe import Recipe
from tonewise.training.recipes.common import BASE_FRAME_PAPER_PRESET, FrameInput, FrameSettings, select_inputs
from tonewise.training.recipes.prosody_injection import ProsodyInjection
from tonewise.training.settings import Settings

AttentionMode = Literal["running", "clip", "none"]  # Causal softmax, softmax over all frames, standard GRU.


@dataclass(frozen=True, kw_only=True)
class ConformerSettings(FrameSettings):
    coefficients: PositiveInt = 20
    blocks: PositiveInt = 1
    width: PositiveInt = 48
    heads: PositiveInt = 2
    expansion: PositiveInt = 2  # The feed-forward hidden size, as a multiple of `width`.
    kernel: PositiveInt = 7
    attention: AttentionMode = "running"
    centre_loss: NonNegativeFloat = 0.003  # Weight of the center loss: the paper's lambda.
    denoise: bool = False  # Denoising lowers accuracy on clean recordings.
    trim: bool = True

    stride: PositiveInt = 4
    offset: NonNegativeFloat = 0.6
    epochs: PositiveInt = 40
    learning_rate: PositiveFloat = 5e-3
    weight_decay: NonNegativeFloat = 0.2
    crop_s: NonNegativeFloat = 2


PAPER_PRESET = BASE_FRAME_PAPER_PRESET | {
    "coefficients": 40,
    "denoise": True,
    "blocks": 4,
    "width": 144,
    "heads": 4,
    "expansion": 4,
    "kernel": 31,
    "learning_rate": 1e-4,
    "batch_size": 100,
    "epochs": 128,
    "bf16": True,
}


def build_inputs(settings: ConformerSettings) -> list[Input]:
    if settings.width % settings.heads:
        raise UsageError(f"width must be a multiple of heads={settings.heads}, got {settings.width}")
    if settings.kernel % 2 == 0:
        raise UsageError(f"kernel must be odd, got {settings.kernel}")
    return select_inputs(
        settings, Mfcc(coefficients=settings.coefficients, denoise=settings.denoise, trim=settings.trim)
    )


class SelfAttention(nn.Module):
    """Eqs. 5-7. Tracing nn.MultiheadAttention would make the sequence length a constant."""

    def __init__(self, model_dim: int, head_count: int) -> None:
        super().__init__()
        self.head_count, self.head_dim = head_count, model_dim // head_count
        self.qkv_projection = nn.Linear(model_dim, 3 * model_dim)
        self.output_projection = nn.Linear(model_dim, model_dim)

    def forward(self, frames: Tensor) -> Tensor:
        qkv = self.qkv_projection(frames).reshape(frames.shape[0], -1, 3, self.head_count, self.head_dim)
        query, key, value = qkv.permute(2, 0, 3, 1, 4).unbind()
        weights = (query @ key.transpose(2, 3) * self.head_dim**-0.5).softmax(3)
        return self.output_projection.forward((weights @ value).transpose(1, 2).flatten(2))


class DepthwiseConvolution(nn.Module):
    """Depthwise convolution over time, followed by batch norm."""

    def __init__(self, channels: int, kernel_size: int) -> None:
        super().__init__()
        # Viewed as a channels-last image, the frames use the fast 2-D kernels without being copied.
        self.convolution = nn.Conv2d(
            channels, channels, (1, kernel_size), padding=(0, kernel_size // 2), groups=channels
        )
        self.norm = nn.BatchNorm2d(channels)

    def forward(self, frames: Tensor) -> Tensor:
        image: Tensor = self.norm(self.convolution(frames[:, None].permute(0, 3, 1, 2)))
        return image.squeeze(2).transpose(1, 2)


class ConformerBlock(nn.Module):
    """Eqs. 1-4, with the modules of Gulati et al. (2020)."""

    def __init__(self, settings: ConformerSettings) -> None:
        super().__init__()
        model_dim, hidden_dim = settings.width, settings.width * settings.expansion

        def build_sublayer(*layers: nn.Module) -> nn.Sequential:
            return nn.Sequential(nn.LayerNorm(model_dim), *layers, nn.Dropout(settings.dropout))

        self.feed_forward1, self.feed_forward2 = (
            build_sublayer(nn.Linear(model_dim, hidden_dim), nn.SiLU(), nn.Linear(hidden_dim, model_dim))
            for _ in range(2)
        )
        self.attention = build_sublayer(SelfAttention(model_dim, settings.heads))
        self.convolution = build_sublayer(
            nn.Linear(model_dim, 2 * model_dim),
            nn.GLU(),
            DepthwiseConvolution(model_dim, settings.kernel),
            nn.SiLU(),
            nn.Linear(model_dim, model_dim),
        )
        self.norm = nn.LayerNorm(model_dim)

    def forward(self, frames: Tensor) -> Tensor:
        frames = frames + self.feed_forward1(frames) / 2
        frames = frames + self.attention(frames)
        frames = frames + self.convolution(frames)
        return self.norm.forward(frames + self.feed_forward2(frames) / 2)


def compute_final_state(projected: Tensor, attention: Tensor, recurrent_weight: Tensor) -> Tensor:
    """Eqs. 9-14. `projected` is W y + b for the reset gate, update gate and candidate. Axis 0 is time."""
    state_dim = recurrent_weight.size(0)
    state = torch.zeros_like(projected[0, :, :state_dim])
    step_inputs, step_weights = projected.unbind(), attention.unbind()
    for step in range(projected.size(0)):
        input_gates, input_candidate = step_inputs[step].split([2 * state_dim, state_dim], 1)
        hidden_gates, hidden_candidate = (state @ recurrent_weight).split([2 * state_dim, state_dim], 1)
        reset, update = torch.sigmoid(input_gates + hidden_gates).split([state_dim, state_dim], 1)
        weighted_update = step_weights[step] * update
        state = state + weighted_update * (torch.tanh(input_candidate + reset * hidden_candidate) - state)
    return state


class Augru(nn.Module):
    """A GRU whose update gate is scaled by each frame's attention weight."""

    def __init__(self, state_dim: int, attention_mode: AttentionMode) -> None:
        super().__init__()
        self.attention_mode = attention_mode
        self.input_projection = nn.Linear(state_dim, 3 * state_dim)
        bound = state_dim**-0.5
        self.recurrent_weight = nn.Parameter(torch.empty(state_dim, 3 * state_dim).uniform_(-bound, bound))
        if attention_mode != "none":  # With the update gate near 1, the state initially averages the frames.
            nn.init.constant_(self.input_projection.bias[state_dim : 2 * state_dim], 3)
        self.scorer = nn.Linear(state_dim, 1, bias=False)

    def compute_attention(self, frames: Tensor) -> Tensor:
        """Return the weights of Eq. 8, (batch, frames, 1)."""
        if self.attention_mode == "none":
            return torch.ones_like(frames[..., :1])
        scores: Tensor = self.scorer(frames).float()
        if self.attention_mode == "clip":
            return scores.softmax(1)
        # 1 / sum(exp(s_i - s_t)) includes the term exp(0), so unlike a cumulative sum it cannot underflow.
        differences = (scores.transpose(1, 2) - scores).clamp(max=30)
        return 1 / differences.exp().tril().sum(2, keepdim=True)

    def forward(self, frames: Tensor) -> Tensor:
        projected = self.input_projection(frames).transpose(0, 1)
        attention = self.compute_attention(frames).transpose(0, 1)
        recurrence = torch.jit.script_if_tracing(compute_final_state)  # Scripting exports an ONNX Loop.
        state: Tensor = recurrence(projected, attention, self.recurrent_weight)
        return state.reshape(
            -1, self.scorer.in_features
        )  # The exporter cannot infer the Loop's output shape.


class ConformerAugru(Network):
    def __init__(self, settings: ConformerSettings, input_dims: Mapping[str, int], class_count: int) -> None:
        super().__init__()
        model_dim = settings.width
        self.frame_input = FrameInput("mfcc", settings, input_dims)
        self.encoder = nn.Sequential(
            nn.Linear(self.frame_input.feature_dim, model_dim),
            *(ConformerBlock(settings) for _ in range(settings.blocks)),
            Augru(model_dim, settings.attention),
            nn.BatchNorm1d(model_dim),
            nn.Dropout(settings.dropout),
            nn.Linear(model_dim, model_dim),
        )
        self.classifier = nn.Linear(model_dim, class_count)
        self.injection = ProsodyInjection(input_dims, class_count)
        self.class_centers = nn.Parameter(torch.zeros(class_count, model_dim))
        self.center_loss_weight = settings.centre_loss

    def forward(self, prosody: Tensor | None = None, **inputs: Tensor) -> tuple[Tensor, Tensor]:
        embedding = self.encoder(self.frame_input(inputs))
        return self.injection.forward(self.classifier(embedding), embedding, prosody)

    def loss(self, batch: Batch, settings: Settings) -> tuple[Tensor, Tensor]:
        """Eqs. 15-17."""
        logits, embedding = self(**batch.inputs)
        offsets = embedding[:, : self.class_centers.shape[1]] - self.class_centers[batch.classes]
        center_loss = (offsets.square().sum(1) / 2 * batch.weights).mean()
        return compute_cross_entropy(logits, batch, settings) + self.center_loss_weight * center_loss, logits


RECIPE = Recipe(
    name="conformer-augru",
    settings=ConformerSettings(),
    inputs=build_inputs,
    network=ConformerAugru,
    presets={"paper": PAPER_PRESET},
)
