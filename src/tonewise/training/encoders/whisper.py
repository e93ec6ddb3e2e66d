"""Whisper's encoder, without padding to 30 s. Parameter names match its checkpoint."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tonewise.runtime.features import build_mel_filterbank
from tonewise.runtime.models.whisper import read_encoder_weights

ENCODER_SHAPES = {"tiny": (384, 4), "base": (512, 6), "small": (768, 12)}  # Width and layer count.
FFT_SIZE = 400
HOP_SAMPLES = 160
MEL_BANDS = 80
HEAD_DIM = 64
MAX_FRAMES = 1500
ENERGY_WEIGHT_EXPONENT = 0.125


class LogMel(nn.Module):
    """Whisper's log-mel front end, preceded by RMS normalization."""

    def __init__(self) -> None:
        super().__init__()
        angles = 2 * np.pi * np.outer(np.arange(FFT_SIZE // 2 + 1), np.arange(FFT_SIZE)) / FFT_SIZE
        basis = np.concatenate([np.cos(angles), np.sin(angles)]) * np.hanning(FFT_SIZE + 1)[:-1]
        self.fourier = nn.Buffer(torch.tensor(basis[:, None], dtype=torch.float32), persistent=False)
        self.filters = nn.Buffer(torch.tensor(build_mel_filterbank(MEL_BANDS, FFT_SIZE)), persistent=False)

    def forward(self, waveform: Tensor) -> Tensor:
        """Map (batch_size, sample_count) to (batch_size, frame_count, MEL_BANDS)."""
        waveform = waveform - waveform.mean(1, keepdim=True)
        waveform = waveform * (0.1 / ((waveform * waveform).mean(1, keepdim=True) + 1e-24).sqrt())
        spectrum = functional.conv1d(
            waveform[:, None], self.fourier, stride=HOP_SAMPLES, padding=FFT_SIZE // 2
        )
        real_power, imaginary_power = (spectrum * spectrum).split(FFT_SIZE // 2 + 1, dim=1)
        log_mel = (self.filters @ (real_power + imaginary_power)).clamp(min=1e-10).log10()
        log_mel = torch.maximum(log_mel, log_mel.amax((1, 2), keepdim=True) - 8)
        return (log_mel / 4 + 1).transpose(1, 2)


class Dense(nn.Module):
    """A linear layer whose weight has shape (input_dim, output_dim), so that export preserves its name."""

    def __init__(self, input_dim: int, output_dim: int, *, bias: bool = True) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(input_dim, output_dim))
        self.bias = nn.Parameter(torch.empty(output_dim)) if bias else None

    def forward(self, frames: Tensor) -> Tensor:
        return frames @ self.weight if self.bias is None else frames @ self.weight + self.bias


class SelfAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.head_count = width // HEAD_DIM
        self.q_proj, self.v_proj, self.out_proj = (Dense(width, width) for _ in range(3))
        self.k_proj = Dense(width, width, bias=False)

    def forward(self, frames: Tensor) -> Tensor:
        batch_size = 1 if torch.onnx.is_in_onnx_export() else len(frames)
        shape = (batch_size, -1, self.head_count, HEAD_DIM)
        query = self.q_proj(frames).reshape(shape).transpose(1, 2)
        key = self.k_proj(frames).reshape(shape).permute(0, 2, 3, 1)
        value = self.v_proj(frames).reshape(shape).transpose(1, 2)
        context = (query @ key * HEAD_DIM**-0.5).softmax(-1) @ value
        return self.out_proj.forward(
            context.transpose(1, 2).reshape(batch_size, -1, self.head_count * HEAD_DIM)
        )


class EncoderLayer(nn.Module):
    def __init__(self, width: int, *, ffn_output: bool = True) -> None:
        super().__init__()
        self.self_attn_layer_norm, self.self_attn = nn.LayerNorm(width), SelfAttention(width)
        self.final_layer_norm = nn.LayerNorm(width)
        self.fc1 = Dense(width, 4 * width)
        self.fc2 = Dense(4 * width, width) if ffn_output else None

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """Return the output frames and the feed-forward network's hidden activations."""
        frames = frames + self.self_attn(self.self_attn_layer_norm(frames))
        ffn_activations = functional.gelu(self.fc1(self.final_layer_norm(frames)))
        return frames + self.fc2(ffn_activations) if self.fc2 else frames, ffn_activations


class Stem(nn.Module):
    """The convolutions and positional embedding. It holds `layers` only to match the checkpoint's names."""

    def __init__(self, width: int, layer_count: int, last_ffn_output: bool) -> None:
        super().__init__()
        self.conv1, self.conv2 = Dense(3 * MEL_BANDS, width), Dense(3 * width, width)
        self.embed_positions = nn.Embedding(MAX_FRAMES, width)
        self.layers = nn.ModuleList(
            EncoderLayer(width, ffn_output=last_ffn_output or index < layer_count - 1)
            for index in range(layer_count)
        )

    def forward(self, mel: Tensor) -> Tensor:
        frames = functional.gelu(self.conv1(_unfold_frames(mel, stride=1)))
        frames = functional.gelu(self.conv2(_unfold_frames(frames, stride=2)))
        return frames + self.embed_positions.weight[: frames.shape[1]]


class FrozenEncoder(nn.Module):
    """Maps a waveform to every layer's pooled `statistics` and the last layer's `frames`."""

    def __init__(
        self, size: str, layer_count: int, downsample_after: int, last_ffn_output: bool = True
    ) -> None:
        super().__init__()
        self.mel, self.downsample_after = LogMel(), downsample_after
        # Model assembly identifies Whisper's initializers by this attribute's name.
        self.whisper = Stem(ENCODER_SHAPES[size][0], layer_count, last_ffn_output)
        load_pretrained_weights(self.whisper, size)

    def forward(self, waveform: Tensor) -> tuple[Tensor, Tensor]:
        mel = self.mel(waveform)
        frames, statistics = self.whisper(mel), []
        # Weighting frames by energy makes the statistics insensitive to the segment's boundaries.
        weights = (mel[:, ::2] * (4 * np.log(10))).exp().sum(2)[:, None] ** ENERGY_WEIGHT_EXPONENT
        for layer_number, layer in enumerate(self.whisper.layers, 1):
            frames, ffn_activations = layer(frames)
            statistics.append(
                pool_statistics(frames, ffn_activations, weights / weights.sum(2, keepdim=True))
            )
            if layer_number == self.downsample_after:
                frames, weights = (frames[:, :-1:2] + frames[:, 1::2]) / 2, weights[:, :, :-1:2]
        return torch.cat(statistics, 1), frames


def pool_statistics(frames: Tensor, ffn_activations: Tensor, weights: Tensor) -> Tensor:
    """Concatenate the frames' mean and standard deviation and the mean activations: 6 * width values.

    `weights` has shape (batch_size, 1, frame_count) and sums to 1.
    """
    mean = weights @ frames  # In ONNX Runtime, MatMul is ten times as fast as ReduceMean.
    centered = frames - mean
    std = (weights @ (centered * centered) + 1e-8).sqrt()
    return torch.cat([mean, std, weights @ ffn_activations], 2)[:, 0]


def load_pretrained_weights(module: nn.Module, size: str, *, prefix: str = "") -> None:
    names = {prefix + name for name in module.state_dict()}
    arrays = read_encoder_weights(size, names.__contains__)
    module.load_state_dict({name.removeprefix(prefix): torch.tensor(array) for name, array in arrays.items()})


def get_dense_weight_names(module: nn.Module) -> set[str]:
    return {f"{name}.weight" for name, submodule in module.named_modules() if isinstance(submodule, Dense)}


def _unfold_frames(frames: Tensor, *, stride: int) -> Tensor:
    """Concatenate each frame with its two neighbors, so that a convolution becomes an int8-capable MatMul."""
    padding = torch.zeros_like(frames[:, :1])
    padded = torch.cat([padding, frames, padding], 1)
    return torch.cat([padded[:, :-2:stride], padded[:, 1:-1:stride], padded[:, 2::stride]], 2)
