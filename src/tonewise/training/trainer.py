"""From labeled clips to a calibrated model: features, validation split, training, calibration and card."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from time import process_time
from typing import Any

import onnx
import torch

from tonewise.corpora import Utterance
from tonewise.evaluation.copies import DuplicateScan
from tonewise.evaluation.splits import get_speaker_ids, split_validation
from tonewise.runtime.errors import InputError, UsageError
from tonewise.runtime.models.card import DIGEST_LENGTH, ModelCard, Score, TrainingData, compute_digest
from tonewise.runtime.utils.parallel import get_cpu_quota
from tonewise.runtime.utils.progress import ProgressCallback, ignore_progress
from tonewise.training.calibration import (
    TARGET_ACCURACY,
    Calibration,
    LabeledLogits,
    choose_threshold,
    fit_temperature,
)
from tonewise.training.export.model import export_model
from tonewise.training.feature_cache import (
    FeatureCache,
    compute_cache_key,
    create_private_directory,
    hash_file,
)
from tonewise.training.front_end import FrontEnd
from tonewise.training.network import Network
from tonewise.training.recipe import Recipe
from tonewise.training.sampler import BatchSampler
from tonewise.training.supervised import LearningCurve, fit_network

MAX_SEED = 2**32 - 1


@dataclass(frozen=True)
class TrainedModel:
    network: Network
    calibration: Calibration
    card: ModelCard
    curve: LearningCurve
    cpu_s: float  # Summed over threads. Excludes feature extraction and epochs before a resumed checkpoint.


class Trainer:
    """Fits a recipe to subsets of `duplicate_scan.utterances`. Its methods take indices into that list."""

    def __init__(
        self,
        recipe: Recipe[Any],
        duplicate_scan: DuplicateScan,
        *,
        seed: int = 0,
        device: str = "cpu",
        threads: int | None = None,
        progress: ProgressCallback = ignore_progress,
    ) -> None:
        if device not in ("cpu", "cuda"):
            raise UsageError(f"device must be 'cpu' or 'cuda', got {device!r}")
        if device == "cuda" and not torch.cuda.is_available():
            raise UsageError("device='cuda' is unavailable; use 'cpu', or a GPU with a CUDA build of torch")
        if not 0 <= seed <= MAX_SEED:
            raise UsageError(f"seed must be from 0 to {MAX_SEED}, got {seed}")
        self.recipe, self.settings = recipe, recipe.settings
        self.duplicate_scan, self.clips = duplicate_scan, duplicate_scan.utterances
        self._validate_corpus_names()
        self.seed, self.device, self.progress = seed, device, progress
        self.threads = threads or get_cpu_quota()
        self.front_end = FrontEnd(recipe.inputs(self.settings), self.settings.min_window_s)
        self.feature_cache = FeatureCache(self.clips, self.front_end, self.settings)
        self._training_cpu_s = 0.0

    def compute_run_key(self, *splits: Sequence[int]) -> str:
        """Hash the recipe, the settings, the seed, and the audio and metadata of each split's clips."""
        groups = self.duplicate_scan.groups
        clip_keys = [
            [
                (self.feature_cache.compute_content_key(index), self.clips[index], groups[index])
                for index in split
            ]
            for split in splits
        ]
        recipe_key = self.recipe.name, self.recipe.source_digest, self.settings, self.feature_cache.key
        return compute_cache_key(recipe_key, self.seed, clip_keys)

    def fit(
        self, train: Sequence[int], validation: Sequence[int] = (), *, task: str = "Training"
    ) -> TrainedModel:
        """Train and calibrate. If `validation` is empty, validation speakers are held out of `train`."""
        torch.set_num_threads(self.threads)
        train, validation = self.filter_nonempty_clips(train), self.filter_nonempty_clips(validation)
        training_data = describe_training_data(
            [self.clips[index] for index in (*train, *validation)], self.feature_cache.hash_file
        )
        if not validation:
            train, validation = split_validation(
                self.clips,
                self.duplicate_scan.groups,
                train,
                validation_share=self.settings.validation_share,
                seed=self.seed,
            )
        labels = sorted({self.clips[index].emotion for index in train})
        if len(labels) < 2:
            raise InputError(f"training requires at least 2 classes with non-silent clips, got {labels}")
        validation = [index for index in validation if self.clips[index].emotion in labels]

        start_cpu_s = self._training_cpu_s
        network, curve, best_epoch = self._train_network(
            labels, train, validation, self.settings.epochs, task
        )
        calibration, threshold, scores = Calibration(), TARGET_ACCURACY, []
        notes = [] if validation else ["No clip was held out, so its confidence is not calibrated."]
        if validation:
            validation_logits = self.compute_logits(network, labels, validation)
            calibration = fit_temperature(validation_logits)
            threshold = choose_threshold(validation_logits, calibration)
            protocol = self._describe_protocol(train, validation)
            scores = [Score("Validation UA", curve[best_epoch - 1]["validation_ua"], protocol)]
            if self.settings.refit:
                refit_task = f"{task}, on all speakers"
                network, _, _ = self._train_network(labels, train + validation, [], best_epoch, refit_task)
        card = ModelCard(
            name=self.recipe.name,
            recipe=self.recipe.name,
            labels=labels,
            threshold=threshold,
            min_window_s=self.settings.min_window_s,
            max_window_s=self.settings.max_window_s,
            inputs={name: asdict(feature) for name, feature in self.front_end.features.items()},
            notes=notes,
            settings={**self.settings.to_public_dict(), "seed": self.seed},
            training_data=training_data,
            scores=scores,
        )
        return TrainedModel(network, calibration, card, curve, self._training_cpu_s - start_cpu_s)

    def export_model(self, model: TrainedModel) -> onnx.ModelProto:
        return export_model(model.network, self.front_end, model.card, model.calibration)

    @torch.no_grad()
    def compute_logits(self, network: Network, labels: Sequence[str], clips: Sequence[int]) -> LabeledLogits:
        """Return each segment's logits with class-balanced weights."""
        results = []
        for batch in BatchSampler(
            self.feature_cache, self.filter_nonempty_clips(clips), labels, self.settings
        ):
            logits, _ = network(**batch.inputs)
            results.append((logits, batch.classes, batch.weights))
        logits, classes, weights = (torch.cat(tensors).numpy() for tensors in zip(*results, strict=True))
        return LabeledLogits(logits, classes, weights)

    def filter_nonempty_clips(self, clips: Sequence[int]) -> list[int]:
        """Return the indices of the clips that have at least one segment."""
        self.feature_cache.prepare_clips(clips, copies=0, threads=self.threads, progress=self.progress)
        return [index for index in clips if self.feature_cache.variants[index, 0]]

    def _validate_corpus_names(self) -> None:
        corpus_names = {clip.corpus for clip in self.clips}
        for setting_name, values in (
            ("corpus_weights", self.settings.corpus_weights),
            ("corpus_leans", self.settings.corpus_leans),
        ):
            if unknown_names := values.keys() - corpus_names:
                raise UsageError(
                    f"{setting_name} keys must be among {sorted(corpus_names)}, got {min(unknown_names)!r}"
                )

    def _train_network(
        self, labels: list[str], train: list[int], validation: list[int], epochs: int, task: str
    ) -> tuple[Network, LearningCurve, int]:
        self.feature_cache.prepare_clips(
            train, copies=self.settings.copies, threads=self.threads, progress=self.progress
        )
        torch.manual_seed(self.seed)
        network = self.recipe.network(self.settings, self.front_end.compute_input_dims(), len(labels))
        run_key = self.compute_run_key(train, validation)
        checkpoint_path = create_private_directory("runs") / f"{run_key}-{epochs}.ckpt"
        if not self.recipe.source_digest:  # Changes to a recipe object's code are undetectable: never resume.
            checkpoint_path.unlink(missing_ok=True)
        start_cpu_s = process_time()
        curve, best_epoch = fit_network(
            network,
            BatchSampler(self.feature_cache, train, labels, self.settings, self.seed, training=True),
            BatchSampler(self.feature_cache, validation, labels, self.settings) if validation else None,
            epochs=epochs,
            device=self.device,
            checkpoint_path=checkpoint_path,
            task=task,
            progress=self.progress,
        )
        self._training_cpu_s += process_time() - start_cpu_s
        return network, curve, best_epoch

    def _describe_protocol(self, train: Sequence[int], validation: Sequence[int]) -> str:
        validation_clips = [self.clips[index] for index in validation]
        speaker_ids = get_speaker_ids(validation_clips)
        train_speaker_ids = get_speaker_ids(self.clips[index] for index in train)
        if all(clip.global_speaker_id for clip in validation_clips) and not speaker_ids & train_speaker_ids:
            protocol = f"{len(speaker_ids)} held-out speaker{'s' if len(speaker_ids) > 1 else ''}"
        else:
            protocol = "held-out clips, not speaker independent"
        if self.settings.patience:
            protocol += ", which chose the epoch"
        if self.settings.refit:
            protocol += "; before the refit"
        return protocol


def describe_training_data(
    clips: Sequence[Utterance], compute_file_hash: Callable[[Path], str] = hash_file
) -> list[TrainingData]:
    """Summarize `clips` by corpus, with the digests that leakage checks compare."""
    clips_by_corpus = defaultdict(list)
    for clip in clips:
        clips_by_corpus[clip.corpus].append(clip)
    return [
        TrainingData(
            name,
            len(corpus_clips),
            speakers=sorted(
                {
                    compute_digest(clip.speaker.encode(errors="replace"))
                    for clip in corpus_clips
                    if clip.speaker
                }
            ),
            recordings=sorted({compute_file_hash(clip.path)[:DIGEST_LENGTH] for clip in corpus_clips}),
        )
        for name, corpus_clips in clips_by_corpus.items()
    ]
