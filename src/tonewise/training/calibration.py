"""Confidence calibration (temperature, class bias, threshold) from the logits of held-out speakers."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from tonewise.runtime.types import Floats

MIN_THRESHOLD = 0.5  # A prediction that is more likely incorrect than correct is always uncertain.
TARGET_ACCURACY = 0.75  # Of the predictions at or above the threshold.
BIAS_PENALTY = 0.05  # L2 regularization: a few corpora are a small sample of all domains.
MASKED_LOGIT = -30


@dataclass(frozen=True)
class LabeledLogits:
    """One row per segment."""

    logits: Floats
    classes: NDArray[np.integer]
    weights: Floats


@dataclass(frozen=True)
class Calibration:
    temperature: float = 1.0
    bias: tuple[float, ...] = (0.0,)

    def __call__(self, logits: Any, *, make_array: Any = np.array) -> Any:
        """Return calibrated logits. For torch tensors, pass `make_array=torch.tensor`."""
        return logits / self.temperature + make_array(self.bias)


def fit_temperature(data: LabeledLogits, calibration: Calibration | None = None) -> Calibration:
    """Scale the logits and the bias by one maximum-likelihood factor. No predicted class changes."""
    initial = calibration or Calibration()

    def scale_calibration(log_factor: float) -> Calibration:
        factor = float(np.exp(log_factor))
        bias = tuple(value / factor for value in initial.bias)
        return replace(initial, temperature=initial.temperature * factor, bias=bias)

    def compute_loss(log_factor: float) -> float:
        return _compute_cross_entropy(scale_calibration(log_factor)(data.logits), data)

    return scale_calibration(optimize.minimize_scalar(compute_loss, bounds=(-5, 5), method="bounded").x)


def fit_calibration(data: LabeledLogits, class_mask: NDArray[np.bool_]) -> Calibration:
    """Fit the temperature and the class biases.

    `class_mask`, of shape (segment_count, class_count), marks the classes of each segment's corpus.
    """
    # The optimizer's finite-difference steps are below float32 precision.
    data = replace(data, logits=data.logits.astype(float))

    def unpack_parameters(parameters: Floats) -> Calibration:
        return Calibration(float(np.exp(parameters[0])), tuple(parameters[1:].tolist()))

    def compute_loss(parameters: Floats) -> float:
        # A class's absence from one corpus says nothing about its prior.
        logits = np.where(class_mask, unpack_parameters(parameters)(data.logits), MASKED_LOGIT)
        return _compute_cross_entropy(logits, data) + BIAS_PENALTY * float(parameters[1:] @ parameters[1:])

    result = optimize.minimize(compute_loss, np.zeros(1 + class_mask.shape[1]))
    return fit_temperature(data, unpack_parameters(result.x))


def choose_threshold(data: LabeledLogits, calibration: Calibration) -> float:
    """Return the lowest confidence threshold at which the accepted predictions reach TARGET_ACCURACY."""
    logits = calibration(data.logits)
    confidences, is_correct = special.softmax(logits, 1).max(1), logits.argmax(1) == data.classes
    for threshold in np.arange(MIN_THRESHOLD, TARGET_ACCURACY, 0.01):
        accepted = confidences >= threshold
        if accepted.any() and np.average(is_correct[accepted], 0, data.weights[accepted]) >= TARGET_ACCURACY:
            return round(float(threshold), 2)
    return TARGET_ACCURACY


def _compute_cross_entropy(logits: Floats, data: LabeledLogits) -> float:
    # Platt's prior: a small sample without errors must not give a confidence of 1.
    label_smoothing = 1 / (len(logits) + 2)
    targets = np.full(logits.shape, label_smoothing / (logits.shape[1] - 1))
    targets[np.arange(len(logits)), data.classes] = 1 - label_smoothing
    return float(np.average(-(targets * special.log_softmax(logits, 1)).sum(1), weights=data.weights))
