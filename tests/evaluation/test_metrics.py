from dataclasses import replace

import numpy as np
import pytest
from pytest import approx
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_auc_score

from tests.evaluation.samples import LABELS, make_prediction, make_run
from tonewise.evaluation.metrics import bootstrap_scores, compute_metrics, count_predictions


def test_metrics_match_worked_example():
    rows = [("angry", "angry", 0.95), ("angry", "angry", 0.95), ("angry", "sad", 0.65), ("sad", "sad", 0.65)]
    metrics = compute_metrics(
        [make_prediction(*row) for row in rows]
        + [make_prediction("sad", None), make_prediction("sad", "happy", 0.55)],
        LABELS,
    )
    assert metrics["ua"] == approx((2 / 3 + 1 / 3) / 2)  # Happy has no clips, and so no recall.
    assert metrics["wa"] == approx(3 / 6)
    assert metrics["f1"] == approx((0.8 + 0.4) / 2)
    assert metrics["confusion"] == [[2, 0, 1], [0, 0, 0], [0, 1, 1]]
    assert metrics["no_speech"] == [0, 0, 1]
    assert metrics["ece"] == approx((2 * 0.05 + 2 * 0.15 + 0.55) / 6)
    assert metrics["coverage"]["threshold"] == approx([0.95, 0.65, 0.55, 0])
    assert metrics["coverage"]["coverage"] == approx([2 / 6, 4 / 6, 5 / 6, 1])
    assert metrics["coverage"]["accuracy"] == approx([1, 3 / 4, 3 / 5, 3 / 6])


def test_auc_and_reliability_match_scikit_learn():
    run = make_run()
    truth = [clip.truth for clip in run.predictions]
    probabilities = [[clip.probabilities[label] for label in LABELS] for clip in run.predictions]
    assert run.figures["auc"] == approx(roc_auc_score(truth, probabilities, multi_class="ovr"))
    expected = calibration_curve(
        [clip.correct for clip in run.predictions],
        np.max(probabilities, axis=1),
        n_bins=10,
        strategy="uniform",
    )
    actual = [[row[key] for row in run.figures["reliability"]] for key in ("accuracy", "confidence")]
    np.testing.assert_allclose(actual, expected)


def test_pooled_metrics_differ_from_fold_mean():
    first = [make_prediction("sad", "sad", fold="1", speaker="a", sex="f")] * 3
    metrics = compute_metrics(
        [*first, make_prediction("sad", "angry", fold="2", speaker="b", sex="m")], LABELS
    )
    assert metrics["wa"] == 0.75
    assert metrics["over_folds"]["wa"] == approx({"mean": 0.5, "sd": 0.5**0.5})
    for group in ("per_fold", "per_speaker", "per_sex"):
        assert [(row["clips"], row["ua"]) for row in metrics[group].values()] == [(3, 1), (1, 0)]
    assert metrics["auc"] is None  # One-vs-rest AUC is undefined for a single class.


@pytest.mark.parametrize("name", ["ua", "wa", "f1"])
def test_bootstrap_of_single_unit_matches_scores(name):
    run = make_run(0.6)
    imbalanced = run.predictions[5:] + [make_prediction("sad", None)] * 3
    single_unit_counts = count_predictions(imbalanced).sum(axis=0, keepdims=True)
    assert bootstrap_scores(single_unit_counts)[name] == approx(compute_metrics(imbalanced, LABELS)[name])


def test_intervals_resample_speakers_when_identified():
    predictions = [
        make_prediction(truth, truth if speaker % 2 else None, speaker=str(speaker))
        for speaker in range(6)
        for truth in LABELS * 30
    ]
    by_speaker = compute_metrics(predictions, LABELS)["intervals"]
    by_clip = compute_metrics([replace(clip, speaker=None) for clip in predictions], LABELS)["intervals"]
    assert (by_speaker["unit"], by_clip["unit"]) == ("speaker", "clip")
    assert by_speaker["ua"] == approx([1 / 6, 5 / 6])
    assert by_clip["ua"] == approx(0.5 + np.array([-1.96, 1.96]) * (0.25 / 540) ** 0.5, abs=0.005)
