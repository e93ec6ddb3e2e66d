"""The interface between the training loop and a recipe's network."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from tonewise.training.settings import Settings


@dataclass
class Batch:
    """Segments cropped to a common length, so that networks need no padding mask."""

    inputs: dict[str, Tensor]  # Each (batch, feature_dim), (batch, frames, feature_dim) or (batch, samples).
    classes: Tensor  # (batch,) class indices.
    weights: Tensor  # (batch,) loss weights, with a mean of about 1.
    offsets: Tensor | float = 0.0  # (batch, class_count) per-corpus offsets of the one-hot targets.


class Network(nn.Module):
    """Base class of a recipe's network.

    `forward` takes the recipe's inputs as keyword arguments, shaped as in `Batch.inputs`. It returns the
    logits, (batch, class_count), and the embedding, (batch, embedding_dim).
    """

    extra_output_names: tuple[str, ...] = ()  # The graph's names for any further outputs of `forward`.

    def loss(self, batch: Batch, settings: Settings) -> tuple[Tensor, Tensor]:
        """Return the scalar loss and the logits, (batch, class_count). Default: weighted cross-entropy."""
        logits, _ = self(**batch.inputs)
        return compute_cross_entropy(logits, batch, settings), logits

    def parameter_groups(self, settings: Settings) -> list[dict[str, Any]]:
        """Return the optimizer's parameter groups. A group without `lr` gets `settings.learning_rate`."""
        return [{"params": list(self.parameters())}]

    def begin_epoch(self, epoch: int, settings: Settings) -> None:
        """Called before each epoch with its zero-based index. Override it to train in stages."""

    def get_warmup_epochs(self, settings: Settings) -> int:
        """Return the number of initial epochs that early stopping must not select as the best."""
        return 0

    def get_int8_weight_names(self) -> set[str]:
        """Return the names of the (input_dim, output_dim) matrices that export quantizes to int8."""
        return set()

    def get_reported_weights(self) -> dict[str, Any]:
        """Return the weights that a report may plot, as JSON-serializable values."""
        return {}


def compute_cross_entropy(logits: Tensor, batch: Batch, settings: Settings) -> Tensor:
    losses = nn.functional.cross_entropy(
        logits.float(), batch.classes, reduction="none", label_smoothing=settings.label_smoothing
    )
    return (losses * batch.weights).mean()


def split_parameter_groups(
    network: nn.Module, selected: Iterable[nn.Parameter], learning_rate: float
) -> list[dict[str, Any]]:
    """Return two groups: the other parameters at the default rate, `selected` at `learning_rate`."""
    selected_set = set(selected)
    parameters = list(network.parameters())
    return [
        {"params": [parameter for parameter in parameters if parameter not in selected_set]},
        {"params": [parameter for parameter in parameters if parameter in selected_set], "lr": learning_rate},
    ]


class Standardise(nn.Module):
    """Normalizes each feature to zero mean and unit variance.

    The training loop estimates the statistics on the training clips, before the first epoch.

    Args:
        feature_dim: Size of the input's last axis, or 1 to use one mean and variance for all values.
    """

    def __init__(self, feature_dim: int) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.zeros(feature_dim))
        self.scale = nn.Buffer(torch.ones(feature_dim))
        self.power_sums: Tensor | None = None  # Count, sum and sum of squares, while collecting statistics.

    def forward(self, values: Tensor) -> Tensor:
        if self.power_sums is not None:
            rows = values.reshape(-1, len(self.mean)).double()
            self.power_sums += torch.stack([torch.ones_like(rows).sum(0), rows.sum(0), rows.square().sum(0)])
            mean, mean_square = self.power_sums[1:] / self.power_sums[0]
            variance = mean_square - mean**2
            self.mean.copy_(mean)
            self.scale.copy_(torch.where(variance > 1e-10, variance.rsqrt(), 1))
        return (values - self.mean) * self.scale


@contextmanager
def collect_normalization_statistics(network: nn.Module) -> Iterator[bool]:
    """Make each `Standardise` layer accumulate its inputs' statistics. Yields whether there is any."""
    normalizers = [module for module in network.modules() if isinstance(module, Standardise)]
    for normalizer in normalizers:
        normalizer.power_sums = torch.zeros(3, len(normalizer.mean), dtype=torch.float64)
    network.eval()
    with torch.no_grad():
        yield bool(normalizers)
    network.train()
    for normalizer in normalizers:
        normalizer.power_sums = None
