"""Classification metrics as JSON-serializable values. Every score is a fraction from 0 to 1."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics

from tonewise.evaluation.prediction import Prediction
from tonewise.evaluation.splits import make_natural_sort_key
from tonewise.runtime.types import Floats

CALIBRATION_BINS = 10
MAX_CURVE_POINTS = 200
BOOTSTRAP_RESAMPLES = 2000
CONFIDENCE_LEVEL = 0.95


def compute_scores(predictions: Sequence[Prediction]) -> dict[str, float]:
    """Return UA (mean class recall), WA (accuracy) and F1, over the classes present in `predictions`."""
    truth, predicted = _encode_labels(predictions, _list_true_labels(predictions))
    _, recall, f1, support = metrics.precision_recall_fscore_support(
        truth, predicted, labels=np.unique(truth), average=None, zero_division=0
    )
    return {
        "clips": len(predictions),
        "ua": float(recall.mean()),
        "wa": float(metrics.accuracy_score(truth, predicted)),
        "f1": float(f1.mean()),
        "weighted_f1": float(np.average(f1, weights=support)),
    }


def compute_metrics(predictions: Sequence[Prediction], labels: Sequence[str]) -> dict[str, Any]:
    """Return every metric of a run. docs/evaluation.md defines the keys."""
    truth, predicted = _encode_labels(predictions, labels)
    confusion = metrics.confusion_matrix(truth, predicted, labels=range(len(labels) + 1))
    per_class = compute_class_metrics(predictions, labels)
    aucs = [row["auc"] for row in per_class.values() if row["auc"] is not None]
    per_fold = _compute_group_scores(predictions, "fold")
    over_folds = None
    if len(per_fold) > 1:
        over_folds = {
            name: compute_mean_and_std([row[name] for row in per_fold.values()])
            for name in ("ua", "wa", "f1")
        }
    return {
        **compute_scores(predictions),
        "auc": float(np.mean(aucs)) if aucs else None,
        **_compute_calibration_error(predictions),
        "intervals": _compute_bootstrap_intervals(predictions),
        "confusion": confusion[:-1, :-1].tolist(),
        "no_speech": confusion[:-1, -1].tolist(),
        "over_folds": over_folds,
        "per_fold": per_fold,
        "per_sex": _compute_group_scores(predictions, "sex"),
        "per_speaker": _compute_group_scores(predictions, "speaker"),
        "per_class": per_class,
        "coverage": _compute_coverage_curve(predictions),
    }


def compute_class_metrics(
    predictions: Sequence[Prediction], labels: Sequence[str]
) -> dict[str, dict[str, Any]]:
    """Return precision, recall, F1 and the one-vs-rest ROC curve of each label that has clips."""
    truth, predicted = _encode_labels(predictions, labels)
    columns = metrics.precision_recall_fscore_support(
        truth, predicted, labels=range(len(labels)), average=None, zero_division=0
    )
    rows: dict[str, dict[str, Any]] = {}
    for class_index, (label, precision, recall, f1, support) in enumerate(zip(labels, *columns, strict=True)):
        if not support:
            continue
        scores = {"precision": float(precision), "recall": float(recall), "f1": float(f1)}
        rows[label] = {"clips": int(support), **scores, "auc": None, "roc": None}
        if support < len(predictions):
            probabilities = [prediction.probabilities.get(label, 0.0) for prediction in predictions]
            fpr, tpr, _ = metrics.roc_curve(truth == class_index, probabilities)
            rows[label]["auc"] = float(metrics.auc(fpr, tpr))
            rows[label]["roc"] = _downsample_curve(false_positive_rate=fpr, true_positive_rate=tpr)
    return rows


def compute_mean_and_std(values: Sequence[float]) -> dict[str, float | None]:
    return {"mean": float(np.mean(values)), "sd": float(np.std(values, ddof=1)) if len(values) > 1 else None}


def get_sampling_unit(predictions: Sequence[Prediction]) -> str:
    """Return "speaker" if at least two are identified, else "clip". A speaker's clips are correlated."""
    return "speaker" if len({prediction.speaker for prediction in predictions} - {None}) > 1 else "clip"


def count_predictions(predictions: Sequence[Prediction]) -> Floats:
    """Count true positives, support and predicted positives. Shape: (unit_count, 3, class_count)."""
    labels = _list_true_labels(predictions)
    truth, predicted = _encode_labels(predictions, labels)
    by_speaker = get_sampling_unit(predictions) == "speaker"
    index_by_unit: dict[str | int, int] = {}
    unit_indices = [
        index_by_unit.setdefault((by_speaker and prediction.speaker) or index, len(index_by_unit))
        for index, prediction in enumerate(predictions)
    ]
    counts = np.zeros((len(index_by_unit), 3, len(labels) + 1))
    np.add.at(counts, (unit_indices, 0, truth), truth == predicted)
    np.add.at(counts, (unit_indices, 1, truth), 1)
    np.add.at(counts, (unit_indices, 2, predicted), 1)
    return counts[..., :-1]


def bootstrap_scores(counts: Floats) -> dict[str, Floats]:
    """Return UA, WA and F1 for each resample of the rows of `counts`, from `count_predictions`.

    The seed is fixed, so the resamples of two systems with equal `len(counts)` are paired.
    """
    rng = np.random.default_rng(0)
    unit_count = len(counts)
    multiplicities = (
        np.bincount(rng.integers(unit_count, size=unit_count), minlength=unit_count)
        for _ in range(BOOTSTRAP_RESAMPLES)
    )
    correct, support, predicted = np.stack(
        [np.tensordot(weights, counts, 1) for weights in multiplicities], axis=1
    )
    nonzero_support = np.where(support > 0, support, np.nan)
    return {
        "ua": np.nanmean(correct / nonzero_support, axis=1),
        "wa": correct.sum(axis=1) / support.sum(axis=1),
        "f1": np.nanmean(2 * correct / (nonzero_support + predicted), axis=1),
    }


def compute_percentile_interval(resamples: Floats) -> list[float]:
    quantiles = [(1 - CONFIDENCE_LEVEL) / 2, (1 + CONFIDENCE_LEVEL) / 2]
    return [float(bound) for bound in np.quantile(resamples, quantiles)]


def _compute_bootstrap_intervals(predictions: Sequence[Prediction]) -> dict[str, Any]:
    counts = count_predictions(predictions)
    bounds = {name: compute_percentile_interval(values) for name, values in bootstrap_scores(counts).items()}
    return {"level": CONFIDENCE_LEVEL, "unit": get_sampling_unit(predictions), "units": len(counts), **bounds}


def _list_true_labels(predictions: Sequence[Prediction]) -> list[str]:
    return sorted({prediction.truth for prediction in predictions})


def _encode_labels(predictions: Sequence[Prediction], labels: Sequence[str]) -> NDArray[np.int64]:
    """Return true and predicted indices into `labels`. No speech, or another label, is `len(labels)`."""
    class_indices: dict[str | None, int] = {label: index for index, label in enumerate(labels)}
    pairs = [
        (class_indices[prediction.truth], class_indices.get(prediction.predicted, len(labels)))
        for prediction in predictions
    ]
    return np.array(pairs).T


def _compute_group_scores(predictions: Sequence[Prediction], attribute: str) -> dict[str, dict[str, float]]:
    groups = defaultdict(list)
    for prediction in predictions:
        if (value := getattr(prediction, attribute)) is not None:
            groups[value].append(prediction)
    return {value: compute_scores(groups[value]) for value in sorted(groups, key=make_natural_sort_key)}


def _compute_calibration_error(predictions: Sequence[Prediction]) -> dict[str, Any]:
    """ECE weights the bins by their size, which sklearn's `calibration_curve` does not return."""
    confidence, correct = _stack_confidence_and_correctness(predictions)
    bin_indices = np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    rows = [
        {
            "clips": int(mask.sum()),
            "confidence": float(confidence[mask].mean()),
            "accuracy": float(correct[mask].mean()),
        }
        for mask in (bin_indices == bin_index for bin_index in np.unique(bin_indices))
    ]
    total_error = sum(row["clips"] * abs(row["confidence"] - row["accuracy"]) for row in rows)
    return {"ece": total_error / len(predictions), "reliability": rows}


def _compute_coverage_curve(predictions: Sequence[Prediction]) -> dict[str, list[float]]:
    """For each confidence threshold, return the fraction of clips that reach it and their accuracy."""
    confidence, correct = _stack_confidence_and_correctness(predictions)
    negated_thresholds, ranks, counts = np.unique(-confidence, return_inverse=True, return_counts=True)
    accepted_counts = counts.cumsum()
    return _downsample_curve(
        threshold=-negated_thresholds,
        coverage=accepted_counts / len(predictions),
        accuracy=np.bincount(ranks, weights=correct).cumsum() / accepted_counts,
    )


def _stack_confidence_and_correctness(predictions: Sequence[Prediction]) -> Floats:
    return np.array([(prediction.confidence, prediction.correct) for prediction in predictions], float).T


def _downsample_curve(**columns: Floats) -> dict[str, list[float]]:
    """Keep at most MAX_CURVE_POINTS points, including both endpoints."""
    return {
        name: values[np.linspace(0, len(values) - 1, min(len(values), MAX_CURVE_POINTS)).astype(int)].tolist()
        for name, values in columns.items()
    }
