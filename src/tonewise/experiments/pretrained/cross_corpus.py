"""Calibration and speaker normalization, fitted on the outputs of heads that lack the scored corpus.

Those outputs have the offsets and errors that the final model will have on a user's unfamiliar audio.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from tonewise.experiments.pretrained.training_set import CALL_VARIANT, CLEAN_VARIANT, TrainingSet
from tonewise.runtime.models.card import NormalizerWeights
from tonewise.runtime.types import Floats
from tonewise.training.adaptation.speaker_normalization import (
    SpeakerOutputs,
    fit_normalizer,
    simulate_examples,
)
from tonewise.training.calibration import Calibration, LabeledLogits, fit_calibration, fit_temperature

MIN_SPEAKER_CLIP_COUNT = 5  # With fewer, a speaker's mean is too noisy to serve as an offset.


@dataclass(frozen=True)
class HeldOutOutputs:
    """Outputs for one corpus's clips, with shape (clip_count, variant_count, class_count)."""

    corpus: str
    is_cross_corpus: bool  # Otherwise these are the validation speakers, scored by the final heads.
    is_acted: bool
    logits: Floats
    contrast: Floats
    classes: NDArray[np.integer]
    speakers: NDArray[np.integer]
    weights: Floats

    def select_clean_logits(self) -> LabeledLogits:
        return LabeledLogits(self.logits[:, CLEAN_VARIANT], self.classes, self.weights)


def compute_held_out_outputs(
    data: TrainingSet, components: Tensor, heads: dict[str | None, tuple[Tensor, Tensor]]
) -> Iterator[HeldOutOutputs]:
    """`heads` maps the held-out corpus, or None, to the classifier and the contrast head."""
    for name, corpus in data.config.corpora.items():
        for held_out, mask in ((name, data.corpora == name), (None, (data.corpora == name) & ~data.is_train)):
            if mask.any():
                logits, contrast = ((components[mask] @ head).numpy() for head in heads[held_out])
                yield HeldOutOutputs(
                    name,
                    bool(held_out),
                    not corpus.is_neutral_only,
                    logits,
                    contrast,
                    data.classes[mask],
                    data.speakers[mask],
                    data.compute_weights(mask)[mask],
                )


def pool_clean_logits(outputs: list[HeldOutOutputs]) -> LabeledLogits:
    rows = [vars(corpus.select_clean_logits()).values() for corpus in outputs]
    return LabeledLogits(*map(np.concatenate, zip(*rows, strict=True)))


def fit_cross_corpus_calibration(data: TrainingSet, outputs: list[HeldOutOutputs]) -> Calibration:
    """Fit class biases on the acted corpora, raise `neutral` to the recall targets, refit the temperature."""
    config, class_indices = data.config, np.arange(len(data.config.labels))
    acted = [corpus for corpus in outputs if corpus.is_acted]
    class_mask = np.concatenate(
        [np.tile(np.isin(class_indices, corpus.classes), (len(corpus.classes), 1)) for corpus in acted]
    )
    calibration = fit_calibration(pool_clean_logits(acted), class_mask)
    neutral_index = config.labels.index("neutral")
    increases = {
        is_cross_corpus: [
            compute_bias_increase(calibration(corpus.logits[:, CLEAN_VARIANT]), neutral_index, recall)
            for corpus in outputs
            if not corpus.is_acted and corpus.is_cross_corpus == is_cross_corpus
        ]
        for is_cross_corpus, recall in ((False, config.neutral_recall), (True, config.unseen_neutral_recall))
    }
    increase = max(*increases[False], np.mean(increases[True]))
    bias = np.array(calibration.bias) + increase * (class_indices == neutral_index)
    return fit_temperature(pool_clean_logits(outputs), replace(calibration, bias=tuple(bias.tolist())))


def compute_bias_increase(logits: Floats, class_index: int, recall: float) -> float:
    """Return what must be added to a class's logit so that it wins in a fraction `recall` of the rows."""
    margins = np.delete(logits, class_index, 1).max(1) - logits[:, class_index]
    return float(np.quantile(margins, recall))


def fit_cross_corpus_normalizer(
    data: TrainingSet, outputs: list[HeldOutOutputs], calibration: Calibration
) -> NormalizerWeights:
    config, speakers = data.config, []
    for corpus in outputs:
        for speaker in np.unique(corpus.speakers):
            if (mask := corpus.speakers == speaker).sum() >= MIN_SPEAKER_CLIP_COUNT:
                speakers += [
                    SpeakerOutputs(
                        calibration(corpus.logits[mask, variant]),
                        corpus.contrast[mask, variant],
                        corpus.classes[mask],
                        corpus.weights[mask].sum()
                        * (1 if corpus.is_acted else config.neutral_speaker_weight),
                    )
                    # The other variants change the voice or the room from clip to clip.
                    for variant in (CLEAN_VARIANT, CALL_VARIANT)
                ]
    rng = np.random.default_rng(config.seed)
    examples = simulate_examples(speakers, config.labels.index("neutral"), config.normalizer, rng)
    return fit_normalizer(examples, config.normalizer, config.seed)
