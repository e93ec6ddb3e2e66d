"""The VAD network, its training and its export."""

import hashlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn

from tonewise.runtime.utils.files import write_atomically
from tonewise.runtime.utils.progress import ProgressCallback, ignore_progress
from tonewise.runtime.vad.features import (
    FRAME_SAMPLES,
    HOP_SAMPLES,
    VAD_FEATURE_DIM,
    VadFeatureExtractor,
)
from tonewise.runtime.vad.model import LONG_LOOKAHEAD_FRAMES, SHORT_LOOKAHEAD_FRAMES, VAD_STATE_DIM
from tonewise.training.export.graph import trace_module
from tonewise.training.feature_cache import compute_cache_key, create_private_directory
from tonewise.training.loop import FixedStepModule, run_training
from tonewise.training.vad.mixtures import MIXTURE_FRAMES, MixtureGenerator
from tonewise.training.vad.optimizer import Muon
from tonewise.training.vad.sources import SourceAudio

BATCH_SIZE = 64
CHUNK_FRAMES = 100  # Backpropagation through time is truncated to this length.
CHUNKS_PER_MIXTURE = MIXTURE_FRAMES // CHUNK_FRAMES
MIXTURES_PER_POOL = 2000  # Each MixtureGenerator is replaced after this many, which bounds the memory.
SPEECH_MIXTURE_FRACTION = 0.6
PADDING_SAMPLES = (FRAME_SAMPLES - HOP_SAMPLES) // 2  # Completes the last analysis window.


class Stage(NamedTuple):
    step_fraction: float
    learning_rate: float
    speech_weight: float
    false_alarm_weight: float  # Times the speech probability, is added to the weight in speech-free mixtures.


# The first stage favors recall. The second concentrates on the sounds that it still mistakes for speech.
STAGES = (Stage(0.75, 1e-2, 1.5, 0.0), Stage(0.25, 3e-3, 1.0, 4.0))


class VadNetwork(nn.Module):
    """Outputs two speech probabilities per frame: with the short and with the long lookahead."""

    def __init__(self) -> None:
        super().__init__()
        self.frame_encoder = nn.Sequential(nn.Linear(VAD_FEATURE_DIM, 160), nn.ReLU(), nn.Linear(160, 64))
        self.gru = nn.GRU(64, VAD_STATE_DIM)
        self.classifier = nn.Linear(VAD_STATE_DIM, 2)

    def compute_logits(self, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """`features` has shape (frame_count, batch_size, VAD_FEATURE_DIM)."""
        hidden, state = self.gru(self.frame_encoder(features).relu(), state)
        return self.classifier(hidden), state

    def forward(self, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        logits, state = self.compute_logits(features, state)
        return logits.sigmoid(), state


class VadModule(FixedStepModule):
    task = "Training the VAD"

    def __init__(
        self, features: Tensor, labels: Tensor, stage: Stage, step_count: int, progress: ProgressCallback
    ) -> None:
        super().__init__(step_count, progress)
        self.stage = stage
        self.is_speech_free = (labels.sum(dim=1) == 0).repeat_interleave(CHUNKS_PER_MIXTURE)
        self.features = features.view(-1, CHUNK_FRAMES, VAD_FEATURE_DIM)
        # Each output predicts an earlier frame's label. -1 marks frames before the mixture.
        delayed_labels = [
            nn.functional.pad(labels, (lookahead, -lookahead), value=-1)
            for lookahead in (SHORT_LOOKAHEAD_FRAMES, LONG_LOOKAHEAD_FRAMES)
        ]
        self.targets = torch.stack(delayed_labels, dim=-1).view(-1, CHUNK_FRAMES, 2)
        self.chunk_indices = nn.Buffer(torch.randint(len(self.features), (BATCH_SIZE,)))
        self.network = VadNetwork()
        self.gru_state = nn.Buffer(torch.zeros(1, BATCH_SIZE, VAD_STATE_DIM))

    def configure_optimizers(self) -> OptimizerLRScheduler:
        optimizer = Muon(self.network.parameters(), weight_decay=0.05)
        scheduler = torch.optim.lr_scheduler.OneCycleLR(
            optimizer,
            self.stage.learning_rate,
            self.step_count,
            pct_start=0.05,
            anneal_strategy="linear",
            cycle_momentum=False,
        )
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}

    def training_step(self, step_index: int) -> Tensor:
        # Each batch row reads the chunks of one mixture in order, and then samples another mixture.
        is_finished = (self.chunk_indices + 1) % CHUNKS_PER_MIXTURE == 0
        first_chunks = CHUNKS_PER_MIXTURE * torch.randint(
            len(self.features) // CHUNKS_PER_MIXTURE, (BATCH_SIZE,)
        )
        self.chunk_indices.copy_(torch.where(is_finished, first_chunks, self.chunk_indices + 1))
        # Half of the mixtures continue from the previous state, so that the GRU is stable on long streams.
        keeps_state = ~is_finished | (torch.rand(BATCH_SIZE) < 0.5)
        features = self.features[self.chunk_indices].transpose(0, 1).contiguous().float()
        logits, state = self.network.compute_logits(features, self.gru_state * keeps_state[:, None])
        self.gru_state.copy_(state.detach())
        targets = self.targets[self.chunk_indices].transpose(0, 1)
        weights = (targets == 0) + self.stage.speech_weight * (targets == 1)
        false_alarms = logits.detach().sigmoid() * self.is_speech_free[self.chunk_indices, None]
        weights *= 1 + self.stage.false_alarm_weight * false_alarms
        return 2 * nn.functional.binary_cross_entropy_with_logits(logits, targets, weights)

    def on_after_backward(self) -> None:
        nn.utils.clip_grad_norm_(self.network.parameters(), 1)


def train_vad(
    sources: SourceAudio,
    output_path: Path,
    *,
    mixture_count: int,
    step_count: int,
    progress: ProgressCallback = ignore_progress,
) -> None:
    """Write an ONNX model to `output_path`. An interrupted run on the same mixtures resumes."""
    features, labels = _generate_dataset(sources, mixture_count, progress)
    dataset_hash = hashlib.sha256(features.numpy().data).digest()
    weights_paths: list[Path] = []
    for stage_count, stage in enumerate(STAGES, 1):
        run_key = compute_cache_key(dataset_hash, step_count, STAGES[:stage_count])
        weights_path = create_private_directory("runs") / f"{run_key}.pt"
        if not weights_path.exists():
            torch.manual_seed(stage_count - 1)
            module = VadModule(features, labels, stage, round(stage.step_fraction * step_count), progress)
            if weights_paths:
                module.network.load_state_dict(torch.load(weights_paths[-1]))
            _train_stage(module, weights_path)
        weights_paths.append(weights_path)

    network = VadNetwork()
    network.load_state_dict(torch.load(weights_paths[-1]))
    example = {"features": torch.zeros(9, 1, VAD_FEATURE_DIM), "state": torch.zeros(1, 1, VAD_STATE_DIM)}
    model = trace_module(network, example, outputs=["speech", "next_state"], time_axes={"features": 0})
    with write_atomically(output_path) as temporary_path:
        temporary_path.write_bytes(model.SerializeToString())
    for weights_path in weights_paths:
        weights_path.unlink()


def _train_stage(module: VadModule, weights_path: Path) -> None:
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)  # The weights would otherwise depend on the number of cores.
    try:
        run_training(module, checkpoint_path=weights_path.with_suffix(".ckpt"))
    finally:
        torch.set_num_threads(thread_count)
    with write_atomically(weights_path) as temporary_path:
        torch.save(module.network.state_dict(), temporary_path)


def _generate_dataset(
    sources: SourceAudio, mixture_count: int, progress: ProgressCallback
) -> tuple[Tensor, Tensor]:
    rng = np.random.default_rng(0)
    features = torch.empty(mixture_count, MIXTURE_FRAMES, VAD_FEATURE_DIM, dtype=torch.float16)
    labels = torch.empty(mixture_count, MIXTURE_FRAMES)
    for index in range(mixture_count):
        if index % MIXTURES_PER_POOL == 0:
            generator = MixtureGenerator(sources, max(8, min(mixture_count, MIXTURES_PER_POOL) // 2), rng)
        has_speech = rng.random() < SPEECH_MIXTURE_FRACTION
        waveform, frame_labels = generator.generate_mixture(rng, has_speech=has_speech)
        padded = np.pad(waveform, (0, PADDING_SAMPLES))
        features[index] = torch.from_numpy(VadFeatureExtractor().push(padded))
        labels[index] = torch.from_numpy(frame_labels)
        progress("Generating mixtures", index + 1, mixture_count)
    return features, labels
