"""The trade-off between recognizing acted emotion and classifying ordinary speech as neutral."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from tonewise.experiments.pretrained.scoring.evaluator import CROSS_CORPUS_SETS, ModelCardEvaluator
from tonewise.experiments.pretrained.scoring.metrics import (
    FOUR_CLASSES,
    ClipResult,
    compute_neutral_fraction,
    compute_result_ua,
)
from tonewise.experiments.pretrained.scoring.natural import classify_neutral_sets
from tonewise.runtime.types import Span

NEUTRAL_BIASES = np.linspace(-2, 3, 21)


def save_neutral_bias_plot(evaluator: ModelCardEvaluator, path: Path) -> None:
    """Plot cross-corpus UA, and the neutral fraction of ordinary speech, against the `neutral` bias."""
    figure = Figure((7.5, 4.5), layout="constrained")
    axes = figure.add_subplot(xlabel="Added to the log probability of neutral", ylabel="%", ylim=(0, 100))
    for corpus in CROSS_CORPUS_SETS:
        results = evaluator.classify_corpus(corpus)
        percentages = [
            100
            * compute_result_ua(
                (ClipResult(clip, _bias_span(span, bias)) for clip, span in results), FOUR_CLASSES
            )
            for bias in NEUTRAL_BIASES
        ]
        axes.plot(NEUTRAL_BIASES, percentages, label=f"{corpus}: UA, four classes")
    for title, spans, _ in classify_neutral_sets(evaluator):
        percentages = [
            100 * compute_neutral_fraction(_bias_span(span, bias) for span in spans)
            for bias in NEUTRAL_BIASES
        ]
        axes.plot(NEUTRAL_BIASES, percentages, "--", label=f"{title}: neutral alone")
    axes.axvline(0, color="gray", linewidth=0.8)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=110)


def _bias_span(span: Span, bias: float) -> Span:
    """The probabilities are left unnormalized, which does not affect their argmax."""
    probabilities = {
        label: p * math.exp(bias * (label == "neutral")) for label, p in span.probabilities.items()
    }
    emotion = max(probabilities, key=probabilities.__getitem__, default=None)
    return replace(span, probabilities=probabilities, emotion=emotion)
