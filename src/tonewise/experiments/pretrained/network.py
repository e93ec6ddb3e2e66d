"""The packaged model's heads as one exportable network."""

import torch
from torch import Tensor, nn

from tonewise.experiments.pretrained.heads import Projection, compute_embedding
from tonewise.training.network import Network


class PackagedNetwork(Network):
    """The heads are matrices on `projection`'s components, and are merged into one on the embedding."""

    extra_output_names = ("contrast", "affect")

    def __init__(self, projection: Projection, classifier: Tensor, contrast: Tensor, affect: Tensor) -> None:
        super().__init__()
        heads = classifier, contrast, affect
        self.mean, self.std = nn.Buffer(projection.mean), nn.Buffer(projection.std)
        self.weight, self.bias = map(nn.Buffer, projection.expand_head(torch.cat(heads, 1)))
        self.output_dims = [head.shape[1] for head in heads]

    def forward(self, statistics: Tensor) -> tuple[Tensor, ...]:
        embedding = compute_embedding(statistics, self.mean, self.std)
        logits, contrast, affect = (embedding @ self.weight + self.bias).split(self.output_dims, 1)
        return logits, embedding, contrast, affect.clamp(-1, 1)
