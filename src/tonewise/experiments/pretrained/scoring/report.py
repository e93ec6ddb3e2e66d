"""The sections of the report, and their Markdown and JSON forms."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from tonewise.evaluation.markdown import format_markdown_table
from tonewise.experiments.pretrained.scoring import (
    acted,
    complexity,
    conversations,
    degraded,
    detection,
    natural,
)
from tonewise.experiments.pretrained.scoring.evaluator import ModelCardEvaluator
from tonewise.experiments.pretrained.scoring.metrics import Measurement
from tonewise.runtime.models.card import Score

HELD_OUT_PREFIX = "Left out: "  # Starts the name of each leave-one-corpus-out score in a stored card.

Report = Mapping[str, Sequence[Measurement]]


def read_held_out_scores(evaluator: ModelCardEvaluator) -> Iterator[Measurement]:
    """The leave-one-corpus-out models exist only during a build, so their scores come from the card."""
    for score in evaluator.recognizer.card.scores:
        if score.name.startswith(HELD_OUT_PREFIX):
            yield Measurement(score.name, score.value, score.protocol)


SECTIONS: dict[str, Callable[[ModelCardEvaluator], Iterator[Measurement]]] = {
    "cross-corpus": acted.measure_cross_corpus,
    "calm": conversations.measure_calm,
    "baseline": acted.measure_baseline,
    "sustained": conversations.measure_sustained,
    "ranking": conversations.measure_ranking,
    "neutral-alone": natural.measure_neutral_alone,
    "neutral-in-recordings": natural.measure_neutral_in_recordings,
    "spontaneous": natural.measure_spontaneous,
    "dimensions": acted.measure_dimensions,
    "calibration": acted.measure_calibration,
    "cremad": acted.measure_cremad,
    "degraded": degraded.measure_degraded,
    "recall": acted.measure_recall,
    "detection": detection.measure_detection,
    "complexity": complexity.measure_complexity,
    "held-out": read_held_out_scores,
}

# The names of the measurements that a model's card stores, by section.
SUMMARY_NAMES = {
    "cross-corpus": ["Cross-corpus UA"],
    "calm": ["UA in calm recordings"],
    "cremad": ["CREMA-D UA"],
    "neutral-alone": [f"Neutral alone: {title}" for title in ("calls", "children", "everyday", "meetings")],
    "spontaneous": ["Non-neutral AUC"],
}


def compute_report(evaluator: ModelCardEvaluator, section_names: Sequence[str] | None = None) -> Report:
    """Return the measurements of `section_names`, by default of all SECTIONS."""
    return {name: list(SECTIONS[name](evaluator)) for name in section_names or SECTIONS}


def compute_summary_scores(evaluator: ModelCardEvaluator) -> list[Score]:
    """Return the scores that are stored in the model's card, starting with the cross-corpus mean."""
    return [
        Score(measurement.name, measurement.value, measurement.protocol)
        for section_name, measurements in compute_report(evaluator, list(SUMMARY_NAMES)).items()
        for measurement in measurements
        if measurement.name in SUMMARY_NAMES[section_name]
    ]


def format_report(report: Report) -> str:
    """Return one Markdown table for each section that has measurements."""
    return "\n".join(
        f"### {name}\n\n"
        + format_markdown_table(
            ["Measure", "Value", "Protocol"],
            ([item.name, _format_value(item), item.protocol] for item in measurements),
        )
        for name, measurements in report.items()
        if measurements
    )


def build_json_record(report: Report) -> dict[str, Any]:
    return {name: [asdict(item) for item in measurements] for name, measurements in report.items()}


def _format_value(measurement: Measurement) -> str:
    if math.isnan(measurement.value):
        return "no clips"
    if measurement.unit == "%":
        return f"{measurement.value:.1%}"
    return f"{measurement.value:.3f} {measurement.unit}".rstrip()
