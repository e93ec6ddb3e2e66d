"""Prosody injection, usable by any network. docs/papers/prosody-resnet.md cites the method."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from tonewise.training.network import Standardise

MAX_Z_SCORE = 4  # An unvoiced segment gives zeros, which are far outside the range of some features.


class ProsodyInjection(nn.Module):
    """Concatenates the prosody features to a network's embedding, if they are among its inputs.

    A linear layer on a concatenation equals the sum of one on each part, so a network keeps its classifier.
    """

    def __init__(self, input_dims: Mapping[str, int], class_count: int) -> None:
        super().__init__()
        self.prosody_dim = input_dims.get("prosody", 0)
        if self.prosody_dim:
            self.normalizer = Standardise(self.prosody_dim)
            self.classifier = nn.Linear(self.prosody_dim, class_count, bias=False)
            nn.init.zeros_(self.classifier.weight)

    def forward(self, logits: Tensor, embedding: Tensor, prosody: Tensor | None) -> tuple[Tensor, Tensor]:
        if prosody is None:
            return logits, embedding
        z_scores = self.normalizer(prosody).clamp(-MAX_Z_SCORE, MAX_Z_SCORE)
        return logits + self.classifier(z_scores), torch.cat([embedding, z_scores], 1)
