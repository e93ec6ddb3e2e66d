import numpy as np
import pytest
from scipy import special

from tonewise.training.calibration import (
    Calibration,
    LabeledLogits,
    choose_threshold,
    fit_calibration,
    fit_temperature,
)


def sample_classes(logits):
    return (special.softmax(logits, 1).cumsum(1) < np.random.default_rng(1).random((len(logits), 1))).sum(1)


def test_recovers_generating_parameters(monkeypatch):
    monkeypatch.setattr("tonewise.training.calibration.BIAS_PENALTY", 0)
    logits = np.random.default_rng(0).normal(0, 4, (5000, 3)).astype(np.float32)
    weights = np.ones(5000)
    calibration = fit_temperature(LabeledLogits(logits, sample_classes(logits / 3), weights))
    assert calibration.temperature == pytest.approx(3, rel=0.1)
    classes = sample_classes(Calibration(2, (0.5, 0, -0.5))(logits))
    calibration = fit_calibration(LabeledLogits(logits, classes, weights), np.ones((5000, 3), bool))
    assert [calibration.temperature, *calibration.bias] == pytest.approx([2, 0.5, 0, -0.5], abs=0.15)


def test_small_error_free_sample_limits_confidence():
    data = LabeledLogits(np.eye(3), np.arange(3), np.ones(3))
    assert special.softmax(fit_temperature(data)(data.logits), 1).max() < 0.85


@pytest.mark.parametrize(("classes", "expected"), [([0, 1, 2], 0.5), ([0, 0, 0], 0.75)])
def test_threshold_increases_with_error_rate(classes, expected):
    data = LabeledLogits(np.eye(3), np.array(classes), np.ones(3))
    assert choose_threshold(data, Calibration(0.1)) == expected
