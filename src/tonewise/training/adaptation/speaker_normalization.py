"""Fitting the speaker normalizer on conversations simulated from the clips of unseen speakers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import special
from torch.nn import functional

from tonewise.runtime.inference.speaker_normalization import SpeakerStatistics
from tonewise.runtime.models.card import NormalizerWeights
from tonewise.runtime.types import Floats
from tonewise.training.augmentation.transforms import Random


@dataclass(frozen=True, kw_only=True)
class NormalizerConfig:
    """The scenarios' fractions are assumptions: there are no labeled conversations to measure them on."""

    calm_fraction: float = 0.7  # Mostly neutral.
    sustained_fraction: float = 0.2  # One emotion throughout. The remaining conversations mix all classes.
    calm_neutral_fraction: float = 0.85
    # Users look for the rare emotional segments of a calm conversation, so the loss gives them extra weight.
    calm_neutral_weight: float = 0.5
    enrolled_neutral_weight: float = 0.25  # An enrollment needs no prior that favors neutral.
    offset_swap_probability: float = 0.7
    conversation_count: int = 6000
    segment_count: int = 16
    hidden_dim: int = 32
    penalty: float = 1e-3


@dataclass(frozen=True)
class SpeakerOutputs:
    """The outputs for one speaker on one channel, from heads that were not trained on that speaker."""

    logits: Floats  # (clip_count, class_count), calibrated.
    contrast: Floats  # (clip_count, class_count)
    classes: NDArray[np.integer]
    weight: float  # The relative probability of sampling this speaker.


class Examples(NamedTuple):
    inputs: Floats
    logits: Floats
    classes: NDArray[np.integer]
    weights: Floats


def simulate_examples(
    speakers: Sequence[SpeakerOutputs], neutral_index: int, config: NormalizerConfig, rng: Random
) -> Examples:
    """Return the segments of simulated conversations, both with and without enrollment.

    A conversation may combine one speaker's neutral clips with another's emotional clips. That is the only
    source of emotional segments for the speakers of neutral-only corpora.
    """
    speakers = [speaker for speaker in speakers if neutral_index in speaker.classes]
    emotional_speakers = [speaker for speaker in speakers if len(set(speaker.classes)) > 1]
    conversations, enrollments, loss_weights = [], [], []
    for speaker, donor in zip(
        _sample_speakers(emotional_speakers, config.conversation_count, rng),
        _sample_speakers(speakers, config.conversation_count, rng),
        strict=True,
    ):
        if rng.random() < config.offset_swap_probability:
            speaker = _transfer_offset(speaker, donor, neutral_index)
        indices, weights = _sample_conversation(speaker.classes, neutral_index, config, rng)
        outputs = np.stack([speaker.logits, speaker.contrast], 1)
        conversations.append((outputs[indices], speaker.classes[indices]))
        enrollment_count = rng.integers(1, 7)
        enrolled = outputs[rng.choice(np.flatnonzero(speaker.classes == neutral_index), enrollment_count)]
        mean_outputs = [special.softmax(enrolled[:, 0], -1).mean(0), enrolled[:, 1].mean(0)]
        enrollments.append((*mean_outputs, [enrollment_count]))
        loss_weights.append(weights)

    # The leading axes are (segment, conversation).
    outputs, classes = (np.stack(column, 1) for column in zip(*conversations, strict=True))
    logits, contrast = outputs[:, :, 0], outputs[:, :, 1]
    online, enrolled_statistics, inputs = SpeakerStatistics(), SpeakerStatistics(), []
    enrolled_statistics.add_segment(*(np.stack(column) for column in zip(*enrollments, strict=True)))
    for segment in zip(special.softmax(logits, -1), contrast, strict=True):
        inputs.append(online.compute_inputs(*segment, is_enrolled=False))
        online.add_segment(*segment, rng.uniform(0.5, 1.5, (config.conversation_count, 1)).clip(max=1))
    # Enrollment makes segments independent, so a few of each conversation suffice.
    rows = [*range(config.segment_count), *range(config.segment_count // 3)]
    for index in rows[config.segment_count :]:
        segment = special.softmax(logits[index], -1), contrast[index]
        inputs.append(enrolled_statistics.compute_inputs(*segment, is_enrolled=True))
    weights = np.stack(loss_weights, 1)[rows]
    enrolled_weights = weights[config.segment_count :]
    is_neutral = classes[: len(enrolled_weights)] == neutral_index
    fractions = np.where(is_neutral, config.enrolled_neutral_weight, 1 - config.enrolled_neutral_weight)
    enrolled_weights[:] = fractions / np.where(is_neutral, is_neutral.mean(), 1 - is_neutral.mean())
    return Examples(
        np.concatenate(inputs), np.concatenate(logits[rows]), classes[rows].ravel(), weights.ravel()
    )


def fit_normalizer(examples: Examples, config: NormalizerConfig, seed: int = 0) -> NormalizerWeights:
    """Minimize the weighted cross-entropy of the corrected predictions."""
    torch.manual_seed(seed)
    inputs, logits, weights = (
        torch.tensor(array, dtype=torch.float32)
        for array in (examples.inputs, examples.logits, examples.weights)
    )
    classes, reliability = torch.tensor(examples.classes), inputs[:, -1:]
    mean, std = inputs.mean(0), inputs.std(0) + 1e-6
    standardized, class_count = (inputs - mean) / std, logits.shape[1]
    hidden = torch.nn.Linear(len(mean), config.hidden_dim)
    linear = torch.nn.Linear(len(mean), class_count)
    output = torch.nn.Linear(config.hidden_dim, class_count, bias=False)
    layers = torch.nn.ModuleList([hidden, linear, output])
    optimizer = torch.optim.LBFGS(layers.parameters(), max_iter=100, line_search_fn="strong_wolfe")

    def compute_loss() -> torch.Tensor:
        optimizer.zero_grad()
        correction = reliability * (output(hidden(standardized).relu()) + linear(standardized))
        losses = functional.cross_entropy(logits + correction, classes, reduction="none")
        squared_norm = sum(layer.weight.square().sum() for layer in (hidden, linear, output))
        loss = losses @ weights / weights.sum() + config.penalty * squared_norm / 2
        loss.backward()
        return loss

    optimizer.step(compute_loss)
    with torch.no_grad():  # The standardization is folded into the layers.
        return NormalizerWeights(
            hidden=(hidden.weight / std).T.numpy(),
            hidden_bias=hidden(-mean / std).numpy(),
            linear=(linear.weight / std).T.numpy(),
            output=output.weight.detach().T.numpy(),
            output_bias=linear(-mean / std).numpy(),
        )


def _sample_speakers(speakers: Sequence[SpeakerOutputs], count: int, rng: Random) -> list[SpeakerOutputs]:
    weights = np.array([speaker.weight for speaker in speakers])
    return [speakers[index] for index in rng.choice(len(speakers), count, p=weights / weights.sum())]


def _transfer_offset(speaker: SpeakerOutputs, donor: SpeakerOutputs, neutral_index: int) -> SpeakerOutputs:
    """Combine the donor's neutral clips with the speaker's other clips, shifted to the donor's offset."""
    is_neutral, is_donor_neutral = speaker.classes == neutral_index, donor.classes == neutral_index

    def combine_outputs(outputs: Floats, donor_outputs: Floats) -> Floats:
        shift = donor_outputs[is_donor_neutral].mean(0) - outputs[is_neutral].mean(0)
        return np.concatenate([donor_outputs[is_donor_neutral], outputs[~is_neutral] + shift])

    return replace(
        speaker,
        logits=combine_outputs(speaker.logits, donor.logits),
        contrast=combine_outputs(speaker.contrast, donor.contrast),
        classes=np.concatenate([donor.classes[is_donor_neutral], speaker.classes[~is_neutral]]),
    )


def _sample_conversation(
    classes: NDArray[np.integer], neutral_index: int, config: NormalizerConfig, rng: Random
) -> tuple[NDArray[np.integer], Floats]:
    """Return the indices of a conversation's clips, and their loss weights."""
    is_neutral, scenario = classes == neutral_index, rng.random()
    probabilities, loss_weights = 1 / np.bincount(classes)[classes], np.ones(len(classes))
    if scenario < config.calm_fraction:
        fractions = np.where(is_neutral, config.calm_neutral_fraction, 1 - config.calm_neutral_fraction)
        probabilities *= fractions / np.where(is_neutral, 1, probabilities[~is_neutral].sum())
        loss_weights = np.where(is_neutral, config.calm_neutral_weight, 1 - config.calm_neutral_weight)
        loss_weights /= fractions
    elif scenario < config.calm_fraction + config.sustained_fraction:
        probabilities *= classes == rng.choice(classes[~is_neutral])
    indices = rng.choice(len(classes), config.segment_count, p=probabilities / probabilities.sum())
    return indices, loss_weights[indices]
