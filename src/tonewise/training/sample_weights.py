"""Per-clip loss weights, and target offsets that compensate for each corpus's class distribution."""

from collections.abc import Sequence

import numpy as np

from tonewise.runtime.types import Floats
from tonewise.training.settings import Settings


class SampleWeights:
    """`corpora` and `classes` have one entry per clip.

    A single-class corpus, such as read speech labeled neutral, adds to the balanced multiclass corpora.
    """

    def __init__(
        self, corpora: Sequence[str], classes: Sequence[int], labels: Sequence[str], settings: Settings
    ) -> None:
        self.weights = np.array([settings.corpus_weights.get(corpus, 1.0) for corpus in corpora])
        self._corpus_names, self._corpus_indices = np.unique(corpora, return_inverse=True)
        self._classes, self._labels = np.array(classes), labels
        self._neutral_offsets = [settings.corpus_leans.get(name, 0) for name in self._corpus_names]
        self._is_multiclass = np.count_nonzero(self._sum_weights(), axis=1) > 1

    def balance_classes(self) -> None:
        """Scale `weights` so that every class has the same total over the multiclass corpora."""
        totals = self._sum_weights()
        multiclass_totals = totals[self._is_multiclass].sum(0)
        self.weights /= np.where(multiclass_totals, multiclass_totals, totals.sum(0))[self._classes]

    def compute_target_offsets(self) -> dict[str, Floats]:
        """Return offsets that equalize the corpora's mean targets, so the corpus predicts no class."""
        totals = self._sum_weights()[self._is_multiclass]
        offsets = np.zeros((len(self._corpus_names), len(self._labels)))
        if len(totals):
            offsets[self._is_multiclass] = totals.sum(0) / totals.sum() - totals / totals.sum(1)[:, None]
        offsets += np.outer(self._neutral_offsets, np.equal(self._labels, "neutral"))
        return dict(zip(self._corpus_names, offsets, strict=True))

    def _sum_weights(self) -> Floats:
        """Return an array of shape (corpus_count, class_count)."""
        totals = np.zeros((len(self._corpus_names), len(self._labels)))
        np.add.at(totals, (self._corpus_indices, self._classes), self.weights)
        return totals
