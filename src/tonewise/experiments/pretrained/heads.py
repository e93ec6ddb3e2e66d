"""The packaged model's linear heads. All are convex fits in the embedding's principal subspace."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tonewise.experiments.pretrained.training_set import CLEAN_VARIANT, TrainingSet

PCA_CLIP_STRIDE = 3  # Of the training rows, to limit memory.
PCA_POWER_ITERATIONS = 1
CHUNK_CLIP_COUNT = 512
LBFGS_ITERATIONS = 60
CLASS_BALANCE_EXPONENT = 0.7  # Below 1, since a class that few corpora have is partly a corpus detector.


def compute_embedding(statistics: Tensor, mean: Tensor, std: Tensor) -> Tensor:
    """Standardize and soft-clip, so that no dimension dominates on an unfamiliar channel."""
    return 2 * ((statistics - mean) / (2 * std)).tanh()


@dataclass(frozen=True)
class Projection:
    mean: Tensor  # Of the statistics.
    std: Tensor
    center: Tensor  # Of the embedding.
    basis: Tensor  # (feature_dim, component_count)

    @classmethod
    def fit(cls, data: TrainingSet) -> Self:
        rows = data.statistics[data.is_train].reshape(-1, data.statistics.shape[-1])[::PCA_CLIP_STRIDE]
        sample = torch.tensor(rows, dtype=torch.float32)
        mean, std = sample.mean(0), sample.std(0) + 1e-4
        sample = compute_embedding(sample, mean, std)
        center = sample.mean(0)
        torch.manual_seed(data.config.seed)
        component_count = min(data.config.component_count, len(sample))
        _, _, basis = torch.svd_lowrank(sample - center, component_count, niter=PCA_POWER_ITERATIONS)
        return cls(mean, std, center, basis)

    def compute_components(self, statistics: np.ndarray) -> Tensor:
        """Return the principal components, with a last dimension of ones for the bias."""
        components = torch.cat(
            [
                (compute_embedding(chunk.float(), self.mean, self.std) - self.center) @ self.basis
                for chunk in torch.from_numpy(statistics).split(CHUNK_CLIP_COUNT)
            ]
        )
        return functional.pad(components, (0, 1), value=1)

    def expand_head(self, head: Tensor) -> tuple[Tensor, Tensor]:
        """Convert a head on the components to a weight matrix and a bias on the embedding."""
        weights = self.basis @ head[:-1]
        return weights, head[-1] - self.center @ weights


def compute_clip_weights(data: TrainingSet, held_out: str | None = None) -> Tensor:
    """Return weights that sum to 1, and are 0 for validation clips and for the corpus `held_out`."""
    config, weights = data.config, data.compute_weights(data.is_train & (data.corpora != held_out))
    class_totals = np.bincount(data.classes[data.is_acted], weights[data.is_acted]) + 1e-12
    weights[data.is_acted] /= class_totals[data.classes[data.is_acted]] ** CLASS_BALANCE_EXPONENT
    weights[is_non_speech := data.classes < 0] = 1
    for mask, fraction in (
        (data.is_acted, 1 - config.neutral_fraction - config.non_speech_fraction),
        (~data.is_acted & ~is_non_speech, config.neutral_fraction),
        (is_non_speech, config.non_speech_fraction),
    ):
        weights[mask] *= fraction / (weights[mask].sum() + 1e-12)
    return torch.tensor(weights, dtype=torch.float32)


def fit_classifiers(data: TrainingSet, components: Tensor, held_out: list[str | None]) -> Tensor:
    """Fit a logistic regression without each corpus in `held_out`: (head_count, component_count, classes).

    The heads are independent, but one optimization over all of them reads the features only once per step.
    """
    class_count, penalty = len(data.config.labels), data.config.classifier_penalty
    weights = torch.stack([compute_clip_weights(data, name) for name in held_out], 1)
    # Index -1, for non-speech, selects the uniform row.
    targets = torch.cat([torch.eye(class_count), torch.full((1, class_count), 1 / class_count)])[data.classes]
    penalties = functional.pad(torch.full((components.shape[-1] - 1,), penalty), (0, 1))[:, None]
    # An approximate inverse square root of the Hessian's diagonal, as a preconditioner.
    scale = (components.square().mean((0, 1))[:, None] / class_count + penalties).rsqrt()
    parameters = torch.zeros(len(scale), len(held_out) * class_count, requires_grad=True)
    optimizer = torch.optim.LBFGS(
        [parameters], max_iter=LBFGS_ITERATIONS, history_size=20, line_search_fn="strong_wolfe"
    )

    def compute_loss() -> Tensor:
        optimizer.zero_grad()
        heads = parameters * scale
        log_probabilities = (components @ heads).unflatten(2, (-1, class_count)).log_softmax(3).mean(1)
        cross_entropies = -(log_probabilities * targets[:, None]).sum(2)
        loss: Tensor = (cross_entropies * weights).sum() + (penalties * heads.square()).sum() / 2
        loss.backward()
        return loss

    optimizer.step(compute_loss)
    return (parameters.detach() * scale).reshape(len(scale), -1, class_count).transpose(0, 1)


def fit_contrast_heads(data: TrainingSet, components: Tensor, held_out: list[str | None]) -> Tensor:
    """Fit ridge regressions on differences within speakers: (head_count, component_count, classes).

    Pitch and timbre differ between speakers, so a classifier must discount them. These heads can use them,
    and only the difference between two outputs for one speaker is meaningful.
    """
    config, weights = data.config, data.compute_weights(data.is_train & data.is_acted)
    class_count, grams, moments, totals = len(config.labels), {}, {}, {}
    for name in sorted(set(data.corpora[weights > 0])):
        indices = np.flatnonzero((data.corpora == name) & (weights > 0))
        clip_weights, variants = torch.tensor(weights[indices]).float()[:, None], components[indices]
        rows = torch.cat([variants[:, CLEAN_VARIANT], torch.eye(class_count)[data.classes[indices]]], 1)
        for speaker in np.unique(data.speakers[indices]):
            mask = data.speakers[indices] == speaker
            rows[mask] -= (clip_weights * rows)[mask].sum(0) / clip_weights[mask].sum()
        inputs, targets = (rows * clip_weights.sqrt()).split([components.shape[-1], class_count], 1)
        # Enrollment audio may come from another channel, so the effect of augmentation is penalized.
        shifts = ((variants[:, 1:] - variants[:, :1]) * clip_weights.sqrt()[..., None]).flatten(0, 1)
        shift_weight = config.contrast_invariance / (variants.shape[1] - 1)
        grams[name] = inputs.T @ inputs + shift_weight * shifts.T @ shifts
        moments[name], totals[name] = inputs.T @ targets, clip_weights.sum()

    def fit_head(excluded: str | None) -> Tensor:
        gram, moment, total = (
            torch.stack([value for name, value in values.items() if name != excluded]).sum(0)
            for values in (grams, moments, totals)
        )
        return _solve_ridge(gram / total, moment / total, config.contrast_penalty)

    return torch.stack([fit_head(name) for name in held_out])


def fit_affect_head(data: TrainingSet, components: Tensor, targets: np.ndarray) -> Tensor:
    """Fit a ridge regression to `targets`, (clip_count, 2): arousal and valence."""
    weights = compute_clip_weights(data)[:, None, None] / components.shape[1]
    inputs = (components * weights.sqrt()).flatten(0, 1)
    moment = (components * weights).sum(1).T @ torch.tensor(targets, dtype=torch.float32)
    return _solve_ridge(inputs.T @ inputs, moment, data.config.affect_penalty)


def _solve_ridge(gram: Tensor, moment: Tensor, penalty: float) -> Tensor:
    penalties = functional.pad(torch.full((len(gram) - 1,), penalty), (0, 1), value=1e-6)  # The bias is free.
    head: Tensor = torch.linalg.solve(gram + penalties.diag(), moment)
    return head
