"""Speaker normalization, from enrollment audio (a baseline) or from earlier segments (the self-baseline).

The largest error of a prediction is an offset per speaker and recording. A small network corrects each
prediction, given how the segment deviates from its speaker's mean. It also sees the mean itself, from which
it tells a speaker's offset from a sustained emotion.
"""

from dataclasses import replace

import numpy as np

from tonewise.runtime.models.card import NormalizerWeights
from tonewise.runtime.models.model import ModelOutput
from tonewise.runtime.types import Floats

FULL_WEIGHT_S = 2.0  # A shorter segment says less about the speaker, so its weight is proportionally lower.
FORGETTING_FACTOR = 0.98  # Per segment, because speakers and channel conditions change.
MIN_PROBABILITY = 1e-4


class SpeakerStatistics:
    """Weighted moments of one speaker's outputs. Leading axes of the arrays are independent speakers."""

    def __init__(self) -> None:
        self._weight_sum: Floats = np.zeros(1)
        self._moment_sums: Floats = np.zeros(1)

    def add_segment(self, probabilities: Floats, contrast: Floats, weight: Floats | float) -> None:
        moments = np.concatenate([probabilities, contrast, contrast**2], -1)
        self._weight_sum = FORGETTING_FACTOR * self._weight_sum + weight
        self._moment_sums = FORGETTING_FACTOR * self._moment_sums + weight * moments

    def compute_inputs(self, probabilities: Floats, contrast: Floats, *, is_enrolled: bool) -> Floats:
        """Return the network's inputs for a segment. The last is the reliability: 0 without any history."""
        shape = (*contrast.shape[:-1], 3 * contrast.shape[-1])
        means = np.broadcast_to(self._moment_sums / np.maximum(self._weight_sum, 1e-9), shape)
        mean_probabilities, mean_contrast, mean_square = np.split(means, 3, -1)
        spread = np.sqrt((mean_square - mean_contrast**2).clip(min=0).sum(-1, keepdims=True))
        reliability = np.zeros_like(spread) + self._weight_sum / (self._weight_sum + 1)
        return np.concatenate(
            [
                np.log(probabilities + MIN_PROBABILITY),
                contrast - mean_contrast,
                np.log(mean_probabilities + MIN_PROBABILITY),
                np.zeros_like(spread) if is_enrolled else spread,
                np.full_like(spread, is_enrolled),
                reliability,
            ],
            -1,
        )


def compute_correction(inputs: Floats, weights: NormalizerWeights) -> Floats:
    """Return the values to add to the log probabilities."""
    hidden = np.maximum(inputs @ weights.hidden + weights.hidden_bias, 0)
    return np.asarray(
        inputs[..., -1:] * (hidden @ weights.output + inputs @ weights.linear + weights.output_bias)
    )


class SpeakerNormalizer:
    """The state of one speaker in one recording. Segments must arrive in time order.

    With `enrollment`, the mean output for the speaker's neutral speech, later segments are not added.
    """

    def __init__(self, weights: NormalizerWeights, enrollment: ModelOutput | None = None) -> None:
        self._weights, self._statistics, self._is_enrolled = weights, SpeakerStatistics(), bool(enrollment)
        if enrollment:
            weight = enrollment.duration_s / FULL_WEIGHT_S
            self._statistics.add_segment(enrollment.probabilities, enrollment.contrast, weight)

    def normalize_output(self, output: ModelOutput, *, update: bool = True) -> ModelOutput:
        """Normalize with the earlier segments' statistics, then add this segment to them if `update`."""
        probabilities, contrast = output.probabilities, output.contrast
        inputs = self._statistics.compute_inputs(probabilities, contrast, is_enrolled=self._is_enrolled)
        if update and not self._is_enrolled:
            self._statistics.add_segment(probabilities, contrast, min(1, output.duration_s / FULL_WEIGHT_S))
        correction = compute_correction(inputs, self._weights)
        corrected = probabilities * np.exp(correction - correction.max())
        return replace(output, probabilities=corrected / corrected.sum())
