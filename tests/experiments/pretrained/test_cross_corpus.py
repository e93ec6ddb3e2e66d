from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from tonewise.corpora import Utterance
from tonewise.experiments.pretrained import cross_corpus, heads
from tonewise.experiments.pretrained.affect import compute_affect_target
from tonewise.experiments.pretrained.config import DEFAULT_CONFIG
from tonewise.experiments.pretrained.training_set import TrainingSet

LABELS = ("angry", "neutral", "sad")
CONFIG = replace(
    DEFAULT_CONFIG,
    labels=LABELS,
    corpora={name: DEFAULT_CONFIG.corpora[name] for name in ("cremad", "emodb", "calls")},
    component_count=8,
)
HELD_OUT = [None, *CONFIG.corpora]


@pytest.fixture(scope="module")
def training_set():
    """Each clip is its class's unit vector plus an offset per speaker and noise. Speaker 0 is validation."""
    rng, clips, rows = np.random.default_rng(0), [], []
    for corpus in CONFIG.corpora:
        for speaker in range(6):
            offset = rng.normal(0, 0.5, 12)
            for label in (["neutral"] * 3 if corpus == "calls" else LABELS) * 8:
                split = "train" if speaker else "validation"
                clips.append(Utterance(Path("clip.wav"), label, str(speaker), corpus, split=split))
                rows.append(np.eye(12)[LABELS.index(label)] + offset + rng.normal(0, 0.2, (2, 12)))
    return TrainingSet(CONFIG, clips, np.array(rows, np.float16))


@pytest.fixture(scope="module")
def components(training_set):
    return heads.Projection.fit(training_set).compute_components(training_set.statistics)


@pytest.mark.parametrize("fit_heads", [heads.fit_classifiers, heads.fit_contrast_heads])
def test_heads_ignore_validation_and_held_out_clips(training_set, components, fit_heads):
    expected = fit_heads(training_set, components, ["emodb", None])
    changed = components.clone()
    changed[~training_set.is_train | (training_set.corpora == "emodb"), :, :-1] *= -1
    actual = fit_heads(training_set, changed, ["emodb", None])
    assert torch.allclose(actual[0], expected[0], atol=0.02)
    assert not torch.allclose(actual[1], expected[1], atol=0.02)


def test_expanded_head_matches_head_on_components(training_set):
    projection, head = heads.Projection.fit(training_set), torch.randn(CONFIG.component_count + 1, 3)
    statistics = torch.tensor(training_set.statistics).float()
    weights, bias = projection.expand_head(head)
    actual = heads.compute_embedding(statistics, projection.mean, projection.std) @ weights + bias
    assert torch.allclose(actual, projection.compute_components(training_set.statistics) @ head, atol=1e-4)


def test_calibration_reaches_neutral_recalls(training_set, components):
    classifiers = heads.fit_classifiers(training_set, components, HELD_OUT)
    heads_by_name = {name: (head, head) for name, head in zip(HELD_OUT, classifiers, strict=True)}
    outputs = list(cross_corpus.compute_held_out_outputs(training_set, components, heads_by_name))
    calibration = cross_corpus.fit_cross_corpus_calibration(training_set, outputs)
    unseen_recall, recall = (
        np.mean(calibration(corpus.logits[:, 0]).argmax(1) == 1) for corpus in outputs if not corpus.is_acted
    )
    margins = [unseen_recall - CONFIG.unseen_neutral_recall, recall - CONFIG.neutral_recall]
    assert min(margins) == pytest.approx(0, abs=0.045)  # One of the 24 validation clips.


def test_affect_target_follows_intensity_and_votes():
    def compute_arousal(name, **extra):
        return compute_affect_target(Utterance(Path(name), "angry", extra=extra))[0]

    assert compute_arousal("a_LO.wav") < compute_arousal("a.wav") < compute_arousal("a_HI.wav") <= 1
    assert compute_arousal("a.wav", intensity="strong") > compute_arousal("a.wav")
    assert compute_arousal("a.wav", votes_neutral="7", votes_angry="1") < compute_arousal("a.wav")
