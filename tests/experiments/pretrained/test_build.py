import json
from dataclasses import replace

import numpy as np
import onnx
import pytest

from tests.experiments.pretrained.conftest import LABELS
from tonewise import Recognizer
from tonewise.corpora import read_corpus
from tonewise.experiments.pretrained import build
from tonewise.experiments.pretrained.config import DEFAULT_CONFIG
from tonewise.experiments.pretrained.datasets import list_noise_paths, list_rir_paths, read_training_corpora
from tonewise.experiments.pretrained.features import FeatureExtractor
from tonewise.experiments.pretrained.scoring import FOUR_CLASSES, ModelCardEvaluator, compute_ua
from tonewise.experiments.pretrained.training_set import TrainingSet
from tonewise.runtime.models.assembly import insert_encoder_weights
from tonewise.runtime.utils.progress import ignore_progress
from tonewise.training.adaptation.speaker_normalization import NormalizerConfig
from tonewise.training.front_end import FrontEnd

SMALL_CONFIG = replace(
    DEFAULT_CONFIG,
    labels=LABELS,
    corpora={name: DEFAULT_CONFIG.corpora[name] for name in ("cremad", "emodb", "everyday", "calls")},
    encoder=replace(DEFAULT_CONFIG.encoder, layers=1),
    augmentations=(("speed", "room", "noise"),),
    component_count=16,
    normalizer=NormalizerConfig(conversation_count=50, hidden_dim=4),
)


def load_training_set(data_directory):
    front_end = FrontEnd([SMALL_CONFIG.encoder], SMALL_CONFIG.min_window_s)
    return TrainingSet.load(data_directory, SMALL_CONFIG, front_end, ignore_progress)


def test_builds_loadable_skeleton_with_complete_card(data, small_data, tmp_path):
    report = build.build_model(small_data, SMALL_CONFIG, output_path=tmp_path / "skeleton.onnx")
    onnx.save(insert_encoder_weights(onnx.load(tmp_path / "skeleton.onnx")), tmp_path / "model.onnx")
    recognizer = Recognizer(tmp_path / "model.onnx", threads=1)
    card = recognizer.card
    assert recognizer.takes_baseline and card.normalizer and card.format_version == 2
    assert card.settings == json.loads(json.dumps(SMALL_CONFIG.to_settings()))
    clip_path, baseline_path = data / "emodb/wav/16a01Wb.flac", data / "emodb/wav/16b03Nb.flac"
    enrolled_span = recognizer.with_self_baseline(False).for_speaker(baseline_path).classify(clip_path)
    assert (
        recognizer.for_speaker(clip_path.with_name("03b03Nb.flac"))
        .for_speaker(baseline_path)
        .classify(clip_path)
        == enrolled_span
    )
    assert enrolled_span.probabilities != recognizer.classify(clip_path).probabilities
    assert enrolled_span.arousal == recognizer.classify(clip_path).arousal is not None
    assert (tuple(card.labels), tuple(card.notes)) == (LABELS, SMALL_CONFIG.notes)
    assert {dataset.name: dataset.credit for dataset in card.training_data} == {
        name: corpus.credit for name, corpus in SMALL_CONFIG.corpora.items()
    }
    test_clip_count = len(read_corpus(small_data / "cremad", subset="test").utterances)
    assert card.training_data[0].clips == len(read_corpus(small_data / "cremad").utterances) - test_clip_count

    scores = {score.name: score.value for score in card.scores}
    assert list(scores)[-2:] == ["Left out: cremad", "Left out: emodb"]
    assert report["cross-corpus"][0].value == scores["Cross-corpus UA"]
    predictions = ModelCardEvaluator(tmp_path / "model.onnx", small_data).predict_clean("cremad")
    assert scores["CREMA-D UA"] == compute_ua(predictions, FOUR_CLASSES)


def test_features_resume_from_cache(small_data, monkeypatch):
    expected = load_training_set(small_data)
    assert {clip.split for clip in expected.clips} == {"train", "validation", None}
    monkeypatch.delattr(FeatureExtractor, "_compute_variants")
    assert np.array_equal(load_training_set(small_data).statistics, expected.statistics)


@pytest.mark.parametrize("list_paths", [list_noise_paths, list_rir_paths])
def test_augmentation_partitions_are_disjoint(data, list_paths):
    train, test = list_paths(data, "train"), list_paths(data, "test")
    assert train and test and set(train).isdisjoint(test)
    assert not any("baby_cry" in path.parts for path in train)


def test_default_config_ignores_splits_that_leak_speakers(data):
    clips = read_training_corpora(data, DEFAULT_CONFIG)
    assert {clip.corpus for clip in clips if clip.split} == {"cremad", "everyday", "calls", "learners"}
