"""The `Measurement` record, and metrics of classified clips."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from tonewise.corpora import Utterance
from tonewise.evaluation.metrics import compute_scores
from tonewise.evaluation.prediction import Prediction
from tonewise.runtime.types import Span

FOUR_CLASSES = ("angry", "happy", "neutral", "sad")
SIX_CLASSES = (*FOUR_CLASSES, "disgusted", "fearful")
AMONG_FOUR = "among angry, happy, neutral and sad"


@dataclass(frozen=True)
class Measurement:
    name: str  # Unique in a report.
    value: float  # A fraction if `unit` is "%". NaN if no clip meets the protocol.
    protocol: str
    unit: str = "%"


class ClipResult(NamedTuple):
    clip: Utterance
    span: Span

    def to_prediction(self) -> Prediction:
        return Prediction.from_utterance(self.clip, self.span.probabilities)


def compute_mean(values: Iterable[float]) -> float:
    """Return the mean, or NaN if `values` is empty."""
    return float(np.mean(items)) if (items := list(values)) else math.nan


def compute_ua(predictions: Sequence[Prediction], labels: Sequence[str] | None = None) -> float:
    """Return the UA. With `labels`, both the clips and the model's choice are limited to those classes."""
    if labels is not None:
        predictions = [
            replace(
                prediction,
                probabilities={label: p for label, p in prediction.probabilities.items() if label in labels},
            )
            for prediction in predictions
            if prediction.truth in labels
        ]
    return compute_scores(predictions)["ua"] if predictions else math.nan


def compute_result_ua(results: Iterable[ClipResult], labels: Sequence[str] | None = None) -> float:
    return compute_ua([result.to_prediction() for result in results], labels)


def compute_recall(results: Iterable[ClipResult], label: str) -> float:
    return compute_mean(span.emotion == label for clip, span in results if clip.emotion == label)


def compute_neutral_fraction(spans: Iterable[Span]) -> float:
    """Return the fraction of the spans with speech that are classified as neutral."""
    return compute_mean(span.emotion == "neutral" for span in spans if span.emotion)


def compute_non_neutral_auc(results: Sequence[ClipResult]) -> float:
    """Return the ROC AUC of 1 - P(neutral). A clip without speech ranks as the most neutral."""
    is_non_neutral = [clip.emotion != "neutral" for clip, _ in results]
    return float(
        roc_auc_score(is_non_neutral, [1 - span.probabilities.get("neutral", 1) for _, span in results])
    )


def measure_mean_and_corpora(name: str, values: Mapping[str, float], protocol: str) -> Iterator[Measurement]:
    """Yield the unweighted mean of `values`, which are by corpus, and then each of them."""
    yield Measurement(name, compute_mean(values.values()), f"mean of {', '.join(values)}; {protocol}")
    for corpus, value in values.items():
        yield Measurement(f"{name}: {corpus}", value, "as for the mean")
