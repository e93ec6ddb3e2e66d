"""The self-baseline that the cards of model format 1 specify.

Most of a conversation is neutral, so a bias common to all of its segments comes from the speaker or channel.
That assumption fails when strong emotion is frequent, so a gate then reduces the adjustment.
"""

from dataclasses import replace

import numpy as np

from tonewise.runtime.models.card import SpeakerNormalizationParameters
from tonewise.runtime.models.model import ModelOutput
from tonewise.runtime.types import Floats

FULL_WEIGHT_S = 2.0  # Shorter segments have a proportionally lower weight.
FORGETTING_FACTOR = 0.98  # Per segment.


class Format1Normalizer:
    """Exponential moving statistics of one speaker's log posteriors, used to remove that speaker's bias.

    Segments must arrive in time order. Probabilities have shape (..., class_count); leading axes are
    independent speakers.
    """

    def __init__(self, parameters: SpeakerNormalizationParameters) -> None:
        self._parameters = parameters
        self._weight_sum = 0.0
        self._logit_shift_sum = np.zeros(1)
        self._emotion_score_sum = np.zeros(1)

    def normalize_output(self, output: ModelOutput, *, update: bool = True) -> ModelOutput:
        """Normalize with the earlier segments' statistics, then add this segment to them if `update`."""
        normalized = replace(output, probabilities=self.normalize_probabilities(output.probabilities))
        if update:
            self.update_statistics(output.probabilities, output.duration_s)
        return normalized

    def normalize_probabilities(self, probabilities: Floats) -> Floats:
        parameters = self._parameters
        effective_count = self._weight_sum + parameters.prior_count
        gate = 1 / (1 + np.exp(self._emotion_score_sum / effective_count - parameters.gate_midpoint))
        gate = np.where(probabilities.argmax(-1, keepdims=True) == parameters.exempt_class_index, 0, gate)
        shifted = probabilities * np.exp(gate * self._logit_shift_sum / effective_count)
        return np.asarray(shifted / shifted.sum(-1, keepdims=True))

    def update_statistics(self, probabilities: Floats, duration_s: float = FULL_WEIGHT_S) -> None:
        parameters, weight = self._parameters, min(1, duration_s / FULL_WEIGHT_S)
        log_probabilities = np.log(probabilities.clip(min=1e-9))
        logit_shift = parameters.logit_bias - parameters.mean_subtraction_weight * log_probabilities
        emotion_score = (parameters.emotion_weights * probabilities**2).sum(-1, keepdims=True)
        self._weight_sum = FORGETTING_FACTOR * self._weight_sum + weight
        self._logit_shift_sum = FORGETTING_FACTOR * self._logit_shift_sum + weight * logit_shift
        self._emotion_score_sum = FORGETTING_FACTOR * self._emotion_score_sum + weight * emotion_score
