"""The Muon optimizer, which trains the VAD in fewer steps than AdamW."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor


class Muon(torch.optim.Optimizer):
    """Nesterov momentum with orthogonalized updates (Jordan et al., 2024), scaled to AdamW's update RMS.

    `torch.optim.Muon` rejects bias vectors, and computes in bfloat16, which many CPUs only emulate.
    """

    def __init__(self, parameters: Iterable[Tensor], *, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": 1e-3, "momentum": 0.9, "weight_decay": weight_decay})

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                for parameter in group["params"]:
                    velocity = self.state[parameter].setdefault("velocity", torch.zeros_like(parameter))
                    velocity.lerp_(parameter.grad, 1 - group["momentum"])
                    update = orthogonalize_matrix(
                        torch.atleast_2d(parameter.grad.lerp(velocity, group["momentum"]))
                    )
                    parameter.mul_(1 - group["lr"] * group["weight_decay"])
                    parameter.sub_(
                        update.reshape(parameter.shape), alpha=0.2 * group["lr"] * max(update.shape) ** 0.5
                    )
        return loss


def orthogonalize_matrix(matrix: Tensor) -> Tensor:
    """Move the singular values close to 1 with five Newton-Schulz iterations."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalize_matrix(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix
