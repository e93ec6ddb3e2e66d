"""The resumable Lightning loop that trains emotion networks and the VAD."""

import logging
import math
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from time import monotonic
from typing import Any

import lightning
import torch
from lightning.fabric.plugins.environments.lightning import LightningEnvironment

from tonewise.runtime.utils.checksum import has_valid_checksum, write_with_checksum
from tonewise.runtime.utils.progress import ProgressCallback

CHECKPOINT_INTERVAL_S = 20.0
STEPS_PER_EPOCH = 50  # Of a FixedStepModule: the granularity of its checkpoints.


class ResumableModule(lightning.LightningModule):
    """A training objective whose resumed run gives the same weights as an uninterrupted run.

    Lightning's ModelCheckpoint does not guarantee that. Its time interval saves in mid-epoch, and it moves
    the file from the temporary directory, which is not atomic across file systems.
    """

    checkpoint_path: Path  # Set by run_training.

    def __init__(self, epoch_count: int, progress: ProgressCallback) -> None:
        super().__init__()
        self.epoch_count, self.progress = epoch_count, progress
        self._last_checkpoint_time = monotonic()

    def on_train_epoch_end(self) -> None:
        if monotonic() - self._last_checkpoint_time >= CHECKPOINT_INTERVAL_S and not self.trainer.should_stop:
            with write_with_checksum(self.checkpoint_path) as temporary_path:
                self.trainer.save_checkpoint(temporary_path)
            self._last_checkpoint_time = monotonic()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["rng_state"] = torch.get_rng_state()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        torch.set_rng_state(checkpoint["rng_state"])


class FixedStepModule(ResumableModule):
    """An objective that samples its data for `step_count` steps. `training_step` takes the step's index."""

    task: str  # The progress label.

    def __init__(self, step_count: int, progress: ProgressCallback) -> None:
        super().__init__(math.ceil(step_count / STEPS_PER_EPOCH), progress)
        self.step_count = step_count

    def train_dataloader(self) -> range:
        # Not an iterator: Lightning calls iter() twice per epoch, which would drop a step.
        return range(self.global_step, min(self.global_step + STEPS_PER_EPOCH, self.step_count))

    def on_train_batch_end(self, outputs: object, batch: object, batch_idx: int) -> None:
        self.progress(self.task, self.global_step, self.step_count)


def run_training(
    module: ResumableModule,
    *,
    checkpoint_path: Path,
    validation_batches: object | None = None,
    device: str = "cpu",
    allow_bf16: bool = False,
) -> None:
    """Train `module` in place. Resumes from `checkpoint_path` if it is valid, and deletes it on success."""
    module.checkpoint_path = checkpoint_path
    with _suppress_lightning_messages():
        trainer = lightning.Trainer(
            accelerator=device,
            devices=1,
            precision="bf16-mixed" if allow_bf16 and _has_native_bf16(device) else "32-true",
            max_epochs=module.epoch_count,
            reload_dataloaders_every_n_epochs=1,
            limit_val_batches=None if validation_batches else 0,
            barebones=True,
            default_root_dir=checkpoint_path.parent,  # Under SLURM, any hpc_ckpt file there is resumed.
            plugins=[LightningEnvironment()],  # One process, even inside a SLURM job.
        )
        resume_path = checkpoint_path if has_valid_checksum(checkpoint_path) else None
        with _propagate_signals(trainer):
            trainer.fit(module, val_dataloaders=validation_batches, ckpt_path=resume_path, weights_only=True)
    checkpoint_path.unlink(missing_ok=True)  # A later run with other constants must not resume from it.


def _has_native_bf16(device: str) -> bool:
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_tile"))


@contextmanager
def _propagate_signals(trainer: lightning.Trainer) -> Iterator[None]:
    """Lightning converts KeyboardInterrupt to SystemExit, and exits with status 0 on SIGTERM."""
    try:
        yield
    except SystemExit as error:
        if isinstance(error.__context__, KeyboardInterrupt):
            raise error.__context__ from None
        if not trainer.received_sigterm:
            raise
    if trainer.received_sigterm:
        sys.exit(128 + signal.SIGTERM)


@contextmanager
def _suppress_lightning_messages() -> Iterator[None]:
    """Users cannot act on Lightning's hints about workers, loggers and hardware."""
    logger = logging.getLogger("lightning.pytorch")
    previous_level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            yield
    finally:
        logger.setLevel(previous_level)
