"""The clips that a packaged model is fitted to, with their features and per-clip metadata."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tonewise.corpora import Utterance
from tonewise.experiments.pretrained.config import BuildConfig
from tonewise.experiments.pretrained.datasets import list_noise_paths, list_rir_paths, read_training_corpora
from tonewise.experiments.pretrained.features import FeatureExtractor
from tonewise.runtime.audio.recording import read_audio
from tonewise.runtime.utils.progress import ProgressCallback
from tonewise.training.augmentation.call_channel import CallChannel
from tonewise.training.augmentation.pipeline import ClipAugmenter
from tonewise.training.feature_cache import compute_cache_key, hash_file
from tonewise.training.front_end import FrontEnd

NON_SPEECH = "noise"  # The corpus name and label of sounds that are trained toward a uniform distribution.
CLEAN_VARIANT, CALL_VARIANT = 0, 1


@dataclass(frozen=True)
class TrainingSet:
    """Training and validation clips. Test clips are never loaded."""

    config: BuildConfig
    clips: list[Utterance]
    statistics: NDArray[np.float16]  # (clip_count, variant_count, feature_dim)

    @classmethod
    def load(
        cls, data_directory: Path, config: BuildConfig, front_end: FrontEnd, progress: ProgressCallback
    ) -> Self:
        clips = [
            clip
            for clip in read_training_corpora(data_directory, config)
            if clip.split != "test" and clip.emotion in config.labels
        ]
        noise_paths = list_noise_paths(data_directory, "train")
        rir_paths = list_rir_paths(data_directory, "train")
        clips += [Utterance(path=path, emotion=NON_SPEECH, corpus=NON_SPEECH) for path in noise_paths]
        turns = [clip for clip in clips if clip.corpus == config.channel_corpus and clip.split == "train"]
        noises, rirs = (list(map(read_audio, paths)) for paths in (noise_paths, rir_paths))
        source_paths = [*noise_paths, *rir_paths, *sorted({turn.path for turn in turns})]
        extractor = FeatureExtractor(
            front_end,
            config.max_window_s,
            [CallChannel(turns), *(ClipAugmenter(names, noises, rirs) for names in config.augmentations)],
            compute_cache_key(config.augmentations, *map(hash_file, source_paths)),
        )
        return cls(config, clips, extractor.compute_statistics(clips, progress))

    @cached_property
    def corpora(self) -> NDArray[np.str_]:
        return np.array([clip.corpus for clip in self.clips])

    @cached_property
    def classes(self) -> NDArray[np.int64]:
        """Indices into the labels; -1 for non-speech."""
        class_indices = {label: index for index, label in enumerate(self.config.labels)}
        return np.array([class_indices.get(clip.emotion, -1) for clip in self.clips])

    @cached_property
    def speakers(self) -> NDArray[np.intp]:
        return np.unique([f"{clip.corpus}/{clip.speaker}" for clip in self.clips], return_inverse=True)[1]

    @cached_property
    def is_train(self) -> NDArray[np.bool_]:
        return np.array([clip.split != "validation" for clip in self.clips])

    @cached_property
    def is_acted(self) -> NDArray[np.bool_]:
        names = [name for name, corpus in self.config.corpora.items() if not corpus.is_neutral_only]
        return np.isin(self.corpora, names)

    def compute_weights(self, mask: NDArray[np.bool_]) -> NDArray[np.float64]:
        """Divide each corpus's weight equally among its classes in `mask`, and then among their clips."""
        weights = np.zeros(len(self.clips))
        for name, corpus in self.config.corpora.items():
            indices = np.flatnonzero(mask & (self.corpora == name))
            class_counts = np.bincount(self.classes[indices])
            weights[indices] = corpus.weight / class_counts[self.classes[indices]] / (class_counts > 0).sum()
        return weights
