import numpy as np
import pytest

from tonewise.training.sample_weights import SampleWeights
from tonewise.training.settings import Settings

LABELS = ["angry", "neutral", "sad"]
CORPORA = ["a"] * 6 + ["b"] * 3 + ["neutral_only"] * 4
CLASSES = np.array([0, 0, 0, 1, 2, 2, 0, 1, 1, 1, 1, 1, 1])


def make_balanced_weights(corpora=CORPORA, classes=CLASSES, **settings):
    sample_weights = SampleWeights(corpora, classes, LABELS, Settings(**settings))
    sample_weights.balance_classes()
    return sample_weights


def test_excludes_single_class_corpus_from_balancing():
    weights = make_balanced_weights().weights
    assert np.bincount(CLASSES[:9], weights[:9]) == pytest.approx([1, 1, 1])
    assert weights[9:] == pytest.approx([weights[3]] * 4)


def test_balances_class_exclusive_to_single_class_corpus():
    weights = make_balanced_weights(["a", "a", "a", "sad", "sad"], [0, 0, 1, 2, 2]).weights
    assert weights == pytest.approx([0.5, 0.5, 1, 0.5, 0.5])


def test_offsets_equalize_mean_targets_except_for_corpus_leans():
    sample_weights = make_balanced_weights(corpus_leans={"b": 0.25})
    offsets = sample_weights.compute_target_offsets()
    targets = np.eye(3)[CLASSES] + [offsets[name] for name in CORPORA]
    mean_a, mean_b, mean_neutral_only = (
        np.average(targets[indices], 0, sample_weights.weights[indices])
        for indices in np.split(np.arange(13), [6, 9])
    )
    assert mean_a == pytest.approx([1 / 3] * 3) and mean_b - mean_a == pytest.approx([0, 0.25, 0])
    assert mean_neutral_only == pytest.approx([0, 1, 0])


def test_single_corpus_has_zero_offsets():
    assert not make_balanced_weights(["a"] * 13).compute_target_offsets()["a"].any()
