"""An epoch's batches: class-balanced, with one variant of each clip, and bucketed by duration."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from tonewise.runtime.types import Floats
from tonewise.training.augmentation.transforms import Random
from tonewise.training.feature_cache import Example, FeatureCache
from tonewise.training.network import Batch
from tonewise.training.sample_weights import SampleWeights
from tonewise.training.settings import Settings

EVALUATION_BATCH_SIZE = 256  # For fixed-size inputs. Sequences are evaluated singly, without cropping.
MIN_BATCH_SIZE = 2  # Required by batch normalization.


@dataclass
class BatchSampler:
    """Iterates over the batches of `epoch`, which are a deterministic function of `seed` and `epoch`."""

    feature_cache: FeatureCache
    clip_indices: Sequence[int]
    labels: Sequence[str]
    settings: Settings
    seed: int = 0
    training: bool = False  # If False, each clip appears once, without augmentation or cropping.
    epoch: int = 0

    def __post_init__(self) -> None:
        clips = [self.feature_cache.clips[index] for index in self.clip_indices]
        classes = [self.labels.index(clip.emotion) for clip in clips]
        sample_weights = SampleWeights([clip.corpus for clip in clips], classes, self.labels, self.settings)
        if self.settings.balance == "weights" or not self.training:
            sample_weights.balance_classes()
        weights = sample_weights.weights / sample_weights.weights.mean()
        self._class_by_clip = dict(zip(self.clip_indices, classes, strict=True))
        self._weight_by_clip = dict(zip(self.clip_indices, weights, strict=True))
        self._offsets_by_corpus = sample_weights.compute_target_offsets()
        # Variants differ in their segment counts, so the batch count is fixed from one sampled epoch.
        example_count = len(self._sample_examples(np.random.default_rng(0)))
        self._max_batch_count = math.ceil(example_count / self.settings.batch_size)
        self.steps_per_epoch = self._count_batches(example_count)

    def __iter__(self) -> Iterator[Batch]:
        rng = np.random.default_rng([self.seed, self.epoch])
        examples = self._sample_examples(rng)
        input_names = self.feature_cache.load_inputs(examples[0])
        has_sequences = not self.feature_cache.front_end.sequence_names.isdisjoint(input_names)
        if not self.training:
            batch_size = 1 if has_sequences else EVALUATION_BATCH_SIZE
            starts = range(0, len(examples), batch_size)
            return (self._collate_batch(examples[start : start + batch_size], None) for start in starts)
        order = rng.permutation(len(examples))
        if has_sequences:  # Sorting minimizes cropping, and the jitter varies the batches between epochs.
            max_duration_s = self.settings.crop_s or np.inf
            durations_s = np.minimum([example.duration_s for example in examples], max_duration_s)
            order = np.argsort(durations_s * rng.uniform(0.9, 1.1, len(examples)))
        buckets = np.array_split(order, self._count_batches(len(examples)))
        return (
            self._collate_batch([examples[index] for index in buckets[bucket_index]], rng)
            for bucket_index in rng.permutation(len(buckets))
        )

    def _count_batches(self, example_count: int) -> int:
        return min(self._max_batch_count, max(1, example_count // MIN_BATCH_SIZE))

    def _sample_examples(self, rng: Random) -> list[Example]:
        clip_indices = self._resample_classes(rng) if self.training else self.clip_indices
        variant_count = self.settings.copies + 1 if self.training else 1
        variant_indices = rng.integers(variant_count, size=len(clip_indices)).tolist()
        keys = zip(clip_indices, variant_indices, strict=True)
        return [example for key in keys for example in self.feature_cache.variants[key]]

    def _resample_classes(self, rng: Random) -> Sequence[int]:
        if self.settings.balance in ("weights", "none"):
            return self.clip_indices
        clip_indices, classes = np.array(list(self._class_by_clip.items())).T
        groups = [clip_indices[classes == class_index] for class_index in np.unique(classes)]
        sizes = [len(group) for group in groups]
        target_sizes = {
            "oversample": max(sizes),
            "undersample": min(sizes),
            "resample": round(sum(sizes) / len(sizes)),
        }
        size = target_sizes[self.settings.balance]
        return [int(index) for group in groups for index in np.resize(rng.permutation(group), size)]

    def _collate_batch(self, examples: Sequence[Example], rng: Random | None) -> Batch:
        """With `rng`, sequences are cropped to a common length at random positions."""
        example_inputs = [self.feature_cache.load_inputs(example) for example in examples]
        crop_positions = rng.random(len(examples)) if rng else None
        inputs = {}
        for name in example_inputs[0]:
            arrays = [arrays_by_name[name] for arrays_by_name in example_inputs]
            if crop_positions is not None and name in self.feature_cache.front_end.sequence_names:
                arrays = self._crop_sequences(arrays, examples, crop_positions)
            inputs[name] = torch.from_numpy(np.stack(arrays)).float()
        classes = [self._class_by_clip[example.clip_index] for example in examples]
        weights = [self._weight_by_clip[example.clip_index] * example.speech_fraction for example in examples]
        corpora = [self.feature_cache.clips[example.clip_index].corpus for example in examples]
        offsets = np.stack([self._offsets_by_corpus[corpus] for corpus in corpora])
        return Batch(
            inputs, torch.tensor(classes), torch.tensor(weights).float(), torch.tensor(offsets).float()
        )

    def _crop_sequences(
        self, arrays: Sequence[Floats], examples: Sequence[Example], positions: Floats
    ) -> list[Floats]:
        """`positions`, in [0, 1), are shared by all inputs of an example so that their crops are aligned."""
        min_duration_s = self.settings.min_window_s
        crop_s = max(self.settings.crop_s, min_duration_s) if self.settings.crop_s else np.inf
        length = min(
            math.ceil(len(array) * min(1, crop_s / max(example.duration_s, min_duration_s)))
            for array, example in zip(arrays, examples, strict=True)
        )
        return [
            array[round(position * (len(array) - length)) :][:length]
            for array, position in zip(arrays, positions, strict=True)
        ]
