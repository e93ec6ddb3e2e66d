"""Supervised training of a recipe's network: schedules, epoch metrics and selection of the best epoch."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor
from torch.optim import Optimizer, lr_scheduler

from tonewise.runtime.errors import UsageError
from tonewise.runtime.utils.checksum import has_valid_checksum
from tonewise.runtime.utils.progress import ProgressCallback
from tonewise.training.loop import ResumableModule, run_training
from tonewise.training.network import Batch, Network, collect_normalization_statistics
from tonewise.training.sampler import BatchSampler

WARMUP_FRACTION = 0.1  # Of the cosine schedule.
LR_DECAY_FACTOR = 0.1  # Of the step and plateau schedules.

LearningCurve = list[dict[str, float]]  # One row of metrics per epoch.


@dataclass
class EpochMetrics:
    """Accumulates the loss and the unweighted accuracy (UA) over an epoch's batches."""

    loss_sums: list[Tensor] = field(default_factory=list)
    results: list[Tensor] = field(default_factory=list)  # Each has rows for class, correctness and weight.

    def add_batch(self, loss: Tensor, logits: Tensor, batch: Batch) -> None:
        self.loss_sums.append(loss.detach().float().cpu() * len(logits))
        is_correct = logits.argmax(1) == batch.classes
        self.results.append(torch.stack([batch.classes, is_correct, batch.weights]).cpu())

    def compute_metrics(self, split: str) -> dict[str, float]:
        classes, is_correct, weights = torch.cat(self.results, 1)
        recalls = classes.long().bincount(is_correct * weights) / classes.long().bincount(weights)
        return {
            f"{split}_loss": float(sum(self.loss_sums) / weights.sum()),
            f"{split}_ua": float(recalls.nanmean()),
        }


class SupervisedModule(ResumableModule):
    def __init__(
        self, network: Network, sampler: BatchSampler, epoch_count: int, task: str, progress: ProgressCallback
    ) -> None:
        super().__init__(epoch_count, progress)
        self.network, self.sampler, self.settings, self.task = network, sampler, sampler.settings, task
        self.curve: LearningCurve = []
        self.best_state: dict[str, Tensor] = {}
        self.best_epoch = 0  # Counted from 1.
        self._metrics_by_split: dict[str, EpochMetrics] = defaultdict(EpochMetrics)
        self._plateau_scheduler: lr_scheduler.ReduceLROnPlateau | None = None

    def configure_optimizers(self) -> OptimizerLRScheduler:
        settings = self.settings
        optimizer_class = torch.optim.AdamW if settings.optimiser == "adamw" else torch.optim.Adam
        groups = self.network.parameter_groups(settings)
        optimizer = optimizer_class(
            groups, settings.learning_rate, weight_decay=settings.weight_decay, fused=True
        )
        if settings.schedule == "cosine":
            cosine = _make_cosine_scheduler(optimizer, settings.epochs * self.sampler.steps_per_epoch)
            return {"optimizer": optimizer, "lr_scheduler": {"scheduler": cosine, "interval": "step"}}
        if settings.schedule == "step":
            return [optimizer], [lr_scheduler.StepLR(optimizer, settings.decay_epochs, LR_DECAY_FACTOR)]
        if settings.schedule == "plateau":
            # Lightning would step this scheduler after the checkpoint is saved, and so lose a step on resume.
            self._plateau_scheduler = lr_scheduler.ReduceLROnPlateau(
                optimizer, factor=LR_DECAY_FACTOR, patience=settings.decay_epochs, threshold=0, eps=0
            )
            for metrics in self.curve:
                self._step_plateau_scheduler(metrics)
        return optimizer

    def train_dataloader(self) -> BatchSampler:
        self.sampler.epoch = len(self.curve)
        return self.sampler

    def on_train_epoch_start(self) -> None:
        # Unlike the checkpoint's RNG state, this also covers CUDA.
        torch.manual_seed(self.sampler.seed * 1000 + self.current_epoch)
        self._metrics_by_split.clear()
        self.network.train()
        self.network.begin_epoch(self.current_epoch, self.settings)

    def training_step(self, batch: Batch, batch_index: int) -> Tensor:
        epoch_fraction = min(1, (batch_index + 1) / self.sampler.steps_per_epoch)
        self.progress(self.task, self.current_epoch + epoch_fraction, self.epoch_count)
        return self._compute_loss("train", batch)

    def validation_step(self, batch: Batch) -> None:
        is_monitored = self.settings.patience or self.settings.schedule == "plateau"
        remaining_epochs = self.settings.epochs - 1 - self.current_epoch
        if is_monitored or remaining_epochs % self.settings.validate_every == 0:
            self._compute_loss("validation", batch)

    def on_train_epoch_end(self) -> None:
        metrics = {"epoch": self.current_epoch + 1.0}
        for split, epoch_metrics in self._metrics_by_split.items():
            metrics |= epoch_metrics.compute_metrics(split)
        if not math.isfinite(metrics["train_loss"]):
            raise UsageError(
                f"training diverged in epoch {metrics['epoch']:g} (train_loss={metrics['train_loss']});"
                f" use a learning_rate below {self.settings.learning_rate:g}"
            )
        self.curve.append(metrics)
        self._step_plateau_scheduler(metrics)
        if self._is_best_epoch(metrics):
            self.best_epoch = len(self.curve)
            self.best_state = {name: value.cpu().clone() for name, value in self.network.state_dict().items()}
        # Lightning's EarlyStopping has neither a tie-breaker nor a warm-up.
        self.trainer.should_stop = len(self.curve) - self.best_epoch >= max(1, self.settings.patience)
        super().on_train_epoch_end()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["history"] = self.curve, self.best_state, self.best_epoch

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self.curve, self.best_state, self.best_epoch = checkpoint["history"]

    def _compute_loss(self, split: str, batch: Batch) -> Tensor:
        loss, logits = self.network.loss(batch, self.settings)
        self._metrics_by_split[split].add_batch(loss, logits, batch)
        return loss

    def _step_plateau_scheduler(self, metrics: dict[str, float]) -> None:
        if self._plateau_scheduler:
            self._plateau_scheduler.step(metrics.get("validation_loss", metrics["train_loss"]))

    def _is_best_epoch(self, metrics: dict[str, float]) -> bool:
        """Without early stopping, and during the network's warm-up, the latest epoch is the best."""
        has_early_stopping = self.settings.patience and "validation_loss" in metrics
        if not has_early_stopping or self.best_epoch <= self.network.get_warmup_epochs(self.settings):
            return True
        best_metrics = self.curve[self.best_epoch - 1]
        return self._get_validation_score(metrics) > self._get_validation_score(best_metrics)

    def _get_validation_score(self, metrics: dict[str, float]) -> tuple[float, float]:
        """Higher is better. The loss breaks ties in UA."""
        return metrics["validation_ua"] if self.settings.monitor == "ua" else 0, -metrics["validation_loss"]


def fit_network(
    network: Network,
    train_batches: BatchSampler,
    validation_batches: BatchSampler | None,
    *,
    epochs: int,
    device: str,
    checkpoint_path: Path,
    task: str,
    progress: ProgressCallback,
) -> tuple[LearningCurve, int]:
    """Train `network` and restore its best weights. Return the curve and the best epoch, counted from 1."""
    with collect_normalization_statistics(network) as has_normalizers:
        if has_normalizers and not has_valid_checksum(checkpoint_path):
            for batch in train_batches:
                network(**batch.inputs)
    module = SupervisedModule(network, train_batches, epochs, task, progress)
    run_training(
        module,
        checkpoint_path=checkpoint_path,
        validation_batches=validation_batches,
        device=device,
        allow_bf16=train_batches.settings.bf16,
    )
    progress(task, 1, 1)
    network.cpu().eval().load_state_dict(module.best_state)
    return module.curve, module.best_epoch


def _make_cosine_scheduler(optimizer: Optimizer, step_count: int) -> lr_scheduler.LambdaLR:
    """Linear warm-up, then cosine decay to zero, evaluated at the midpoint of each step."""

    def compute_lr_factor(step_index: int) -> float:
        fraction = (step_index + 0.5) / step_count
        decay_angle = math.pi * max(0, fraction - WARMUP_FRACTION) / (1 - WARMUP_FRACTION)
        return min(fraction / WARMUP_FRACTION, (1 + math.cos(decay_angle)) / 2)

    return lr_scheduler.LambdaLR(optimizer, compute_lr_factor)
