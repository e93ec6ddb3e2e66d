"""The model card: metadata stored as JSON inside a model file."""

import hashlib
import json
import math
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import numpy as np

from tonewise.runtime.errors import ModelError
from tonewise.runtime.types import Floats

FORMAT_VERSION = 2  # Adds `normalizer`.
METADATA_KEY = "tonewise"
DIGEST_LENGTH = 10

# Stored key -> attribute of SpeakerNormalizationParameters. Model format 1 fixes the keys.
_NORMALIZATION_ATTRIBUTES = {
    "spared": "exempt_class_index",
    "lean": "logit_bias",
    "pull": "mean_subtraction_weight",
    "doubt": "prior_count",
    "alarm": "emotion_weights",
    "tolerance": "gate_midpoint",
}


def compute_digest(data: bytes) -> str:
    """Hash a speaker id or a recording, so that a card stores neither in plain text."""
    return hashlib.sha256(data).hexdigest()[:DIGEST_LENGTH]


@dataclass(frozen=True)
class TrainingData:
    """A corpus used for training, validation or calibration."""

    name: str
    clips: int
    speakers: list[str] = field(default_factory=list)  # `compute_digest` of each id, as UTF-8.
    recordings: list[str] = field(default_factory=list)  # `compute_digest` of each file's bytes.
    credit: str = ""
    licence: str = ""


@dataclass(frozen=True)
class Score:
    name: str
    value: float  # From 0 to 1.
    protocol: str


@dataclass(frozen=True)
class SpeakerNormalizationParameters:
    """Parameters of format 1's self-baseline. Classes are in the order of the card's labels."""

    exempt_class_index: int  # A segment whose most probable class is this one is never adjusted.
    logit_bias: list[float]  # Added to the log probabilities as the speaker's statistics accumulate.
    mean_subtraction_weight: float  # The fraction of the speaker's mean log probabilities to subtract.
    prior_count: float  # The segment count at which half of the adjustment applies.
    emotion_weights: list[float]  # Their dot product with the squared probabilities is the emotion score.
    gate_midpoint: float  # The mean emotion score at which the gate halves the adjustment.

    def to_dict(self) -> dict[str, Any]:
        values = asdict(self)
        return {key: values[attribute] for key, attribute in _NORMALIZATION_ATTRIBUTES.items()}

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        if set(values) != set(_NORMALIZATION_ATTRIBUTES):
            raise ValueError(
                f"self_baseline must have the keys {list(_NORMALIZATION_ATTRIBUTES)}, got {list(values)}"
            )
        return cls(**{attribute: values[key] for key, attribute in _NORMALIZATION_ATTRIBUTES.items()})


@dataclass(frozen=True, eq=False)
class NormalizerWeights:
    """The speaker normalizer's network: one hidden ReLU layer, beside a linear path."""

    hidden: Floats  # (input_dim, hidden_dim)
    hidden_bias: Floats
    linear: Floats  # (input_dim, class_count)
    output: Floats  # (hidden_dim, class_count)
    output_bias: Floats

    def __eq__(self, other: object) -> bool:
        return isinstance(other, NormalizerWeights) and self.to_dict() == other.to_dict()

    def to_dict(self) -> dict[str, Any]:
        return {name: array.astype(float).round(6).tolist() for name, array in vars(self).items()}

    @classmethod
    def from_dict(cls, values: dict[str, Any], class_count: int) -> Self:
        arrays = {name: np.array(value, float) for name, value in dict(values).items()}
        weights, input_dim, hidden_dim = cls(**arrays), 3 * class_count + 3, len(values["hidden_bias"])
        for name, expected_shape in {
            "hidden": (input_dim, hidden_dim),
            "hidden_bias": (hidden_dim,),
            "linear": (input_dim, class_count),
            "output": (hidden_dim, class_count),
            "output_bias": (class_count,),
        }.items():
            if arrays[name].shape != expected_shape or not np.isfinite(arrays[name]).all():
                raise ValueError(
                    f"normalizer.{name} must be finite with shape {expected_shape}, "
                    f"got shape {arrays[name].shape}"
                )
        return weights


@dataclass(frozen=True)
class ModelCard:
    """The field names are the stored JSON keys."""

    name: str
    recipe: str
    labels: list[str]  # In the order of the graph's `probabilities`.
    threshold: float  # A span with a lower confidence is `uncertain`.
    min_window_s: float
    max_window_s: float
    # Input feature name -> its settings.
    inputs: dict[str, dict[str, Any]] = field(default_factory=lambda: {"waveform": {"normalise": False}})
    self_baseline: SpeakerNormalizationParameters | None = None
    normalizer: NormalizerWeights | None = None  # Requires the graph output `contrast`.
    licence: str = ""
    notes: list[str] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)
    training_data: list[TrainingData] = field(default_factory=list)
    scores: list[Score] = field(default_factory=list)
    format_version: int = 1  # A card without a normalizer stays readable by earlier releases.

    def to_dict(self) -> dict[str, Any]:
        fields = asdict(self)
        fields["self_baseline"] = self.self_baseline.to_dict() if self.self_baseline else None
        if fields.pop("normalizer") and self.normalizer:
            fields["normalizer"] = self.normalizer.to_dict()
        return fields

    def to_json(self) -> str:
        return json.dumps(self.to_dict())

    @classmethod
    def from_json(cls, text: str) -> Self:
        try:
            fields = json.loads(text)
            if (version := fields["format_version"]) > FORMAT_VERSION:
                raise ModelError(
                    f"format_version must be at most {FORMAT_VERSION}, got {version}; upgrade Tonewise"
                )
            fields["training_data"] = [TrainingData(**corpus) for corpus in fields["training_data"]]
            fields["scores"] = [Score(**score) for score in fields["scores"]]
            if parameters := fields.get("self_baseline"):
                fields["self_baseline"] = SpeakerNormalizationParameters.from_dict(parameters)
            if weights := fields.get("normalizer"):
                fields["normalizer"] = NormalizerWeights.from_dict(weights, len(fields["labels"]))
            card = cls(**fields)
            card._validate_fields()
            return card
        except KeyError as error:
            raise ModelError(f"invalid model card: missing key {error}") from error
        except (ValueError, TypeError) as error:
            raise ModelError(f"invalid model card: {error}") from error

    def _validate_fields(self) -> None:
        if not (isinstance(self.labels, list) and {type(label) for label in self.labels} == {str}):
            raise ValueError(f"labels must be a non-empty list of strings, got {self.labels!r:.80}")
        if not self.threshold >= 0:
            raise ValueError(f"threshold must be at least 0, got {self.threshold}")
        if not 0 <= self.min_window_s <= self.max_window_s < math.inf:
            raise ValueError(
                "expected 0 <= min_window_s <= max_window_s < inf, "
                f"got min_window_s={self.min_window_s}, max_window_s={self.max_window_s}"
            )
        if parameters := self.self_baseline:
            for values in (parameters.logit_bias, parameters.emotion_weights):
                if len(values) != len(self.labels):
                    raise ValueError(
                        f"self_baseline must have one value per label ({len(self.labels)}), got {len(values)}"
                    )


def summarize_card(card: ModelCard) -> dict[str, Any]:
    """Return the card for display: without digests and weights."""
    fields = card.to_dict()
    fields.pop("normalizer", None)
    for corpus in fields["training_data"]:
        corpus["speakers"] = len(corpus["speakers"])
        del corpus["recordings"]
    return fields
