"""Accuracy and calibration on single clips of the acted corpora."""

import math
from collections.abc import Iterator

import numpy as np

from tonewise.evaluation.metrics import compute_metrics
from tonewise.experiments.pretrained.scoring.evaluator import (
    BASELINE_CLIP_COUNT,
    CROSS_CORPUS_SETS,
    ModelCardEvaluator,
)
from tonewise.experiments.pretrained.scoring.metrics import (
    AMONG_FOUR,
    FOUR_CLASSES,
    SIX_CLASSES,
    Measurement,
    compute_mean,
    compute_recall,
    compute_result_ua,
    measure_mean_and_corpora,
)
from tonewise.experiments.pretrained.scoring.sampling import select_subset
from tonewise.runtime.types import DIMENSIONS

BASELINE_SUBSET_CLIP_COUNT = 8  # Per speaker and class.
AGE_RANGES = {"under 30": (0, 30), "30 to 49": (30, 50), "50 and over": (50, math.inf)}


def measure_cross_corpus(evaluator: ModelCardEvaluator) -> Iterator[Measurement]:
    values = {}
    for corpus in CROSS_CORPUS_SETS:
        clips = [clip for clip in evaluator.read_test_clips(corpus) if clip.emotion in FOUR_CLASSES]
        values[corpus] = compute_result_ua(evaluator.classify_clips(clips), FOUR_CLASSES)
    yield from measure_mean_and_corpora("Cross-corpus UA", values, f"each clip alone; {AMONG_FOUR}")


def measure_baseline(evaluator: ModelCardEvaluator) -> Iterator[Measurement]:
    if not evaluator.recognizer.takes_baseline:
        return
    values, values_alone = {}, []
    for corpus in CROSS_CORPUS_SETS:
        clips = [clip for clip in evaluator.read_test_clips(corpus) if clip.emotion in FOUR_CLASSES]
        clips = select_subset(clips, BASELINE_SUBSET_CLIP_COUNT)
        values[corpus] = compute_result_ua(evaluator.classify_with_baseline(corpus, clips), FOUR_CLASSES)
        values_alone.append(compute_result_ua(evaluator.classify_clips(clips), FOUR_CLASSES))
    protocol = (
        f"up to {BASELINE_SUBSET_CLIP_COUNT} clips per speaker and class; the baseline is up to "
        f"{BASELINE_CLIP_COUNT} other neutral clips of the speaker; {AMONG_FOUR}"
    )
    yield from measure_mean_and_corpora("UA with a baseline", values, protocol)
    yield Measurement("UA without the baseline", compute_mean(values_alone), "the same clips and mean")


def measure_cremad(evaluator: ModelCardEvaluator) -> Iterator[Measurement]:
    results = evaluator.classify_corpus("cremad")
    protocol = "unseen test actors; each clip alone; among the corpus's six classes"
    yield Measurement("CREMA-D UA", compute_result_ua(results, SIX_CLASSES), protocol)
    groups = {sex: [result for result in results if result.clip.sex == sex] for sex in ("female", "male")}
    for title, (low, high) in AGE_RANGES.items():
        groups[f"aged {title}"] = [
            result for result in results if low <= int(result.clip.extra["age"]) < high
        ]
    for title, group in groups.items():
        protocol = f"{len({clip.speaker for clip, _ in group})} of those actors"
        yield Measurement(f"CREMA-D UA: {title}", compute_result_ua(group, SIX_CLASSES), protocol)


def measure_recall(evaluator: ModelCardEvaluator) -> Iterator[Measurement]:
    for corpus in ("cremad", *CROSS_CORPUS_SETS):
        results = evaluator.classify_corpus(corpus)
        yield Measurement(
            f"Open-set UA: {corpus}", compute_result_ua(results), "each clip alone; all classes open"
        )
        for label in sorted({clip.emotion for clip, _ in results}):
            protocol = f"{sum(clip.emotion == label for clip, _ in results)} of those clips"
            yield Measurement(f"Recall of {label}: {corpus}", compute_recall(results, label), protocol)


def measure_calibration(evaluator: ModelCardEvaluator) -> Iterator[Measurement]:
    open_results = [result for corpus in CROSS_CORPUS_SETS for result in evaluator.classify_corpus(corpus)]
    four_class_clips = [clip for clip, _ in open_results if clip.emotion in FOUR_CLASSES]
    conditions = {
        "all classes": (open_results, "every clip of the model's classes, with all classes open"),
        "four labels": (
            evaluator.classify_clips(four_class_clips, labels=FOUR_CLASSES),
            "angry, happy, neutral and sad clips, with those as `--labels`",
        ),
    }
    for title, (results, protocol) in conditions.items():
        metrics = compute_metrics([result.to_prediction() for result in results], evaluator.recognizer.labels)
        is_correct = [span.emotion == clip.emotion for clip, span in results if not span.uncertain]
        protocol = f"ECE; {', '.join(CROSS_CORPUS_SETS)} pooled; {protocol}; each clip alone"
        yield Measurement(f"Calibration error: {title}", metrics["ece"], protocol, unit="")
        yield Measurement(
            f"Coverage: {title}", len(is_correct) / len(results), "those clips that are not `uncertain`"
        )
        yield Measurement(
            f"Accuracy at that coverage: {title}",
            compute_mean(is_correct),
            "the clips that are not `uncertain`",
        )


def measure_dimensions(evaluator: ModelCardEvaluator) -> Iterator[Measurement]:
    """Yield nothing for a model without arousal and valence."""
    results = evaluator.classify_clips(evaluator.read_test_clips("emotale"))
    for dimension in DIMENSIONS:
        pairs = [
            (value, float(clip.extra[dimension]))
            for clip, span in results
            if (value := getattr(span, dimension)) is not None
        ]
        if pairs:
            protocol = "Pearson, against the mean rating; every emotale clip with speech, alone"
            correlation = float(np.corrcoef(np.transpose(pairs))[0, 1])
            yield Measurement(f"Correlation of {dimension}", correlation, protocol, unit="")
