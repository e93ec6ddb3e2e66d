"""A model together with the caller's label subset and speaker enrollments."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tonewise.runtime.inference.affect import estimate_affect
from tonewise.runtime.inference.format1_normalization import Format1Normalizer
from tonewise.runtime.inference.speaker_normalization import SpeakerNormalizer
from tonewise.runtime.models.model import EmotionModel, ModelOutput
from tonewise.runtime.types import DIMENSIONS, Span
from tonewise.runtime.vad.segmenter import Segment

_EPSILON = 1e-40  # Avoids 0 / 0 when every probability in the label subset has underflowed.


@dataclass(frozen=True)
class SegmentClassifier:
    model: EmotionModel
    labels: list[str]
    # The mean output for enrollment audio, by speaker or channel. The key None applies to all others.
    baselines: Mapping[str | int | None, ModelOutput] = field(default_factory=dict)
    self_baseline: bool = True

    def predict_segment(
        self, segment: Segment, *, speaker: str | None = None, channel: int | None = None
    ) -> ModelOutput:
        enrollment = self._get_baseline(speaker, channel)
        return self.model.predict(segment.samples, enrollment.embedding if enrollment else None)

    def create_normalizer(
        self, speaker: str | None = None, channel: int | None = None
    ) -> SpeakerNormalizer | Format1Normalizer | None:
        """Return a normalizer for one speaker in one recording, or None if none applies."""
        card, enrollment = self.model.card, self._get_baseline(speaker, channel)
        if card.normalizer and (enrollment or self.self_baseline):
            return SpeakerNormalizer(card.normalizer, enrollment)
        if card.self_baseline and self.self_baseline and not enrollment:
            return Format1Normalizer(card.self_baseline)
        return None

    def build_span(self, start: float, end: float, output: ModelOutput | None, **span_metadata: Any) -> Span:
        """Renormalize over the label subset and apply the threshold. `output` is None without speech."""
        start, end = round(start, 3), round(end, 3)
        if output is None:
            return Span(start, end, **span_metadata)
        card = self.model.card
        class_indices = [card.labels.index(label) for label in self.labels]
        probabilities = output.probabilities[class_indices].astype(float) + _EPSILON
        probabilities /= probabilities.sum()
        ranked = {
            self.labels[index]: round(float(probabilities[index]), 6)
            for index in np.argsort(-probabilities, kind="stable")
        }
        emotion, confidence = next(iter(ranked.items()))
        # The threshold was calibrated with all classes open. Excluding classes must not create certainty.
        is_uncertain = bool(output.probabilities[card.labels.index(emotion)] < card.threshold)
        affect = output.affect if output.affect.size else estimate_affect(output.probabilities, card.labels)
        for name, value in zip(DIMENSIONS, affect, strict=False):
            span_metadata[name] = round(float(value), 3)
        return Span(start, end, emotion, confidence, is_uncertain, ranked, **span_metadata)

    def _get_baseline(self, speaker: str | None, channel: int | None) -> ModelOutput | None:
        for key in (speaker, channel):
            if key is not None and key in self.baselines:
                return self.baselines[key]
        return self.baselines.get(None)
