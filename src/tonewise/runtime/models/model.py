"""Loading a model file and running it on one segment."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tonewise.runtime.audio.waveform import SAMPLE_RATE, Samples
from tonewise.runtime.errors import ModelError, TonewiseError
from tonewise.runtime.features import FEATURES
from tonewise.runtime.models.card import METADATA_KEY, ModelCard
from tonewise.runtime.types import Floats
from tonewise.runtime.utils.onnx_session import open_session


@dataclass(frozen=True)
class ModelOutput:
    probabilities: Floats  # (class_count,)
    embedding: Floats  # (embedding_dim,)
    duration_s: float
    # The graph's optional outputs, which are empty if it lacks them.
    contrast: Floats = field(default_factory=lambda: np.zeros(0))  # (class_count,), for the normalizer.
    affect: Floats = field(default_factory=lambda: np.zeros(0))  # Arousal and valence.

    def __add__(self, other: "ModelOutput") -> "ModelOutput":
        """Return the duration-weighted mean of both outputs."""
        duration_s = self.duration_s + other.duration_s
        weight = np.float64(other.duration_s / duration_s)
        return ModelOutput(
            self.probabilities + weight * (other.probabilities - self.probabilities),
            self.embedding + weight * (other.embedding - self.embedding),
            duration_s,
            self.contrast + weight * (other.contrast - self.contrast),
            self.affect + weight * (other.affect - self.affect),
        )


def pad_to_duration(samples: Samples, duration_s: float) -> Samples:
    pad_length = round(duration_s * SAMPLE_RATE) - len(samples)
    return np.pad(samples, (0, pad_length)) if pad_length > 0 else samples


class EmotionModel:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        if not path.is_file():
            raise ModelError(f"{path}: no such model file")
        if not os.access(path, os.R_OK):
            raise ModelError(f"{path}: permission denied")
        try:
            self._session = open_session(path)
        except Exception as error:  # ONNX Runtime's errors have no common base class.
            raise ModelError(
                f"{path}: truncated, or not an ONNX model that this ONNX Runtime version supports"
            ) from error
        metadata = self._session.get_modelmeta().custom_metadata_map
        if METADATA_KEY not in metadata:
            raise ModelError(f"{path}: not a Tonewise model: the ONNX metadata has no key {METADATA_KEY!r}")
        try:
            self.card = ModelCard.from_json(metadata[METADATA_KEY])
            self._features = {name: FEATURES[name](**settings) for name, settings in self.card.inputs.items()}
        except TonewiseError as error:
            raise ModelError(f"{path}: {error}") from error
        except (KeyError, TypeError) as error:
            raise ModelError(
                f"{path}: unsupported feature or setting in the card's inputs ({error}); upgrade Tonewise"
            ) from error
        input_names = {graph_input.name for graph_input in self._session.get_inputs()}
        if undeclared_names := input_names - self._features.keys():
            raise ModelError(
                f"{path}: graph input {min(undeclared_names)!r} is missing from the card's inputs"
            )
        self._has_baseline_input = any(
            initializer.name == "baseline" for initializer in self._session.get_overridable_initializers()
        )
        self.takes_baseline = self._has_baseline_input or self.card.normalizer is not None
        output_names = {graph_output.name for graph_output in self._session.get_outputs()}
        if self.card.normalizer and "contrast" not in output_names:
            raise ModelError(f"{path}: the card has a normalizer, but the graph has no output 'contrast'")
        self._optional_shapes = {
            name: shape
            for name, shape in {"contrast": (1, len(self.card.labels)), "affect": (1, 2)}.items()
            if name in output_names
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return EmotionModel, (self.path,)

    def predict(self, samples: Samples, baseline: Floats | None = None) -> ModelOutput:
        """Run the model on mono 16 kHz `samples`. `baseline` is an embedding, for a graph that takes one."""
        # Batch size 1: dynamic quantization computes activation ranges per call, so clips would interact.
        padded = pad_to_duration(samples, self.card.min_window_s)
        inputs: dict[str, Floats] = {name: feature(padded)[None] for name, feature in self._features.items()}
        if baseline is not None and self._has_baseline_input:
            inputs["baseline"] = baseline[None].astype(np.float32)
        try:
            probabilities, embedding, *optional_outputs = self._session.run(
                ["probabilities", "embedding", *self._optional_shapes], inputs
            )
        except Exception as error:
            raise ModelError(f"{self.path}: inference failed: {error}") from error
        if probabilities.shape != (expected_shape := (1, len(self.card.labels))):
            raise ModelError(
                f"{self.path}: probabilities must have shape {expected_shape} to match the card's labels, "
                f"got {probabilities.shape}"
            )
        optional_fields = {}
        for (name, shape), output in zip(self._optional_shapes.items(), optional_outputs, strict=True):
            if output.shape != shape:
                raise ModelError(f"{self.path}: output {name!r} must have shape {shape}, got {output.shape}")
            optional_fields[name] = output[0]
        return ModelOutput(probabilities[0], embedding[0], len(samples) / SAMPLE_RATE, **optional_fields)
