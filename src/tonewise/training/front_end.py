"""Computes a network's inputs from a segment's samples: features and frozen encoder outputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
import onnx
import torch
from numpy.typing import NDArray

from tonewise.runtime.audio.waveform import SAMPLE_RATE, Samples
from tonewise.runtime.errors import UsageError
from tonewise.runtime.features import Feature, Waveform
from tonewise.runtime.models.model import pad_to_duration
from tonewise.runtime.utils.onnx_session import open_session
from tonewise.training.encoders.whisper import ENCODER_SHAPES, FrozenEncoder, get_dense_weight_names
from tonewise.training.export.graph import quantize_graph, trace_module

EncoderSize = Literal["tiny", "base", "small"]
InputArrays = dict[str, NDArray[np.floating]]


@dataclass(frozen=True, kw_only=True)
class Encoder:
    """The first layers of Whisper's encoder, frozen, as a recipe input.

    Attributes:
        size: The Whisper checkpoint. The hidden size is 384, 512 or 768, and the depth 4, 6 or 12.
        layers: Number of transformer layers to run.
        halve_after: Downsample the frames by 2 after this layer, counted from 1; 0 to disable.
        last_ffn_output: False omits the last layer's feed-forward output projection, a third of that
            layer's cost. Its mean is a linear function of the pooled activations anyway.
        gives: The outputs that the network receives. `statistics` is every layer's pooled statistics,
            (batch, layers * 6 * hidden size). `frames` is the last layer's output, (batch, frames, hidden
            size), at 50 frames per second before downsampling.
    """

    size: EncoderSize = "base"
    layers: int = 4
    halve_after: int = 0
    last_ffn_output: bool = True
    gives: tuple[Literal["statistics", "frames"], ...] = ("statistics",)

    def __post_init__(self) -> None:
        _, depth = ENCODER_SHAPES[self.size]
        if not 1 <= self.layers <= depth:
            raise UsageError(f"layers must be from 1 to {depth} for whisper-{self.size}, got {self.layers}")


Input = Feature | Encoder


class FrontEnd:
    """Runs the encoder as the int8 graph that is exported, so training and inference inputs match."""

    def __init__(self, inputs: Sequence[Input], min_window_s: float) -> None:
        self._min_window_s = min_window_s
        self.features = {spec.name: spec for spec in inputs if isinstance(spec, Feature)}
        self.encoder = next((spec for spec in inputs if isinstance(spec, Encoder)), None)
        if not inputs or len(self.features) + bool(self.encoder) != len(inputs):
            input_types = [type(spec).__name__ for spec in inputs]
            raise UsageError(f"inputs must be nonempty, with at most one of each type, got {input_types}")
        self._network_feature_names = list(self.features)
        self.sequence_names = {name for name, feature in self.features.items() if feature.is_sequence}
        self.sequence_names.add("frames")
        self.graph = None
        if self.encoder:
            self.features.setdefault("waveform", Waveform(normalise=False))  # The graph normalizes the level.
            self.graph = _build_encoder_graph(
                self.encoder.size, self.encoder.layers, self.encoder.halve_after, self.encoder.last_ffn_output
            )
            self._session = open_session(self.graph.SerializeToString())
        self.cache_key = repr((inputs, min_window_s))

    def __call__(self, samples: Samples) -> InputArrays:
        samples = pad_to_duration(samples, self._min_window_s)
        arrays: InputArrays = {name: feature(samples) for name, feature in self.features.items()}
        inputs = {name: arrays[name] for name in self._network_feature_names}
        if self.encoder:
            outputs = self._session.run(self.encoder.gives, {"waveform": arrays["waveform"][None]})
            inputs |= {name: output[0] for name, output in zip(self.encoder.gives, outputs, strict=True)}
        return inputs

    def compute_input_dims(self) -> dict[str, int]:
        arrays = self(np.zeros(SAMPLE_RATE, np.float32))
        return {name: 1 if name == "waveform" else array.shape[-1] for name, array in arrays.items()}


@cache
def _build_encoder_graph(
    size: str, layer_count: int, downsample_after: int, last_ffn_output: bool
) -> onnx.ModelProto:
    encoder = FrozenEncoder(size, layer_count, downsample_after, last_ffn_output)
    example = {"waveform": torch.ones(1, SAMPLE_RATE)}
    graph = trace_module(encoder, example, outputs=["statistics", "frames"], time_axes={"waveform": 1})
    return quantize_graph(graph, get_dense_weight_names(encoder))
