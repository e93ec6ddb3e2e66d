import json
import runpy
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.evaluation.samples import make_prediction
from tests.support.paths import REPOSITORY_ROOT
from tonewise import InputError, Span
from tonewise.corpora import Utterance
from tonewise.evaluation.scoring import evaluate
from tonewise.experiments.pretrained.scoring import (
    FOUR_CLASSES,
    ModelCardEvaluator,
    acted,
    compute_summary_scores,
    compute_ua,
    metrics,
    report,
    sampling,
)
from tonewise.experiments.pretrained.scoring.complexity import count_multiply_adds
from tonewise.experiments.pretrained.scoring.detection import compute_overlap_s
from tonewise.experiments.pretrained.scoring.metrics import ClipResult
from tonewise.experiments.pretrained.scoring.plot import save_neutral_bias_plot
from tonewise.runtime.models.model import EmotionModel

CLIPS = [
    Utterance(Path(f"{speaker}-{emotion}-{index}.wav"), emotion, speaker)
    for speaker in "ab"
    for emotion in FOUR_CLASSES
    for index in range(5)
]


@pytest.fixture(scope="module")
def evaluator(small_data):
    return ModelCardEvaluator(None, small_data)


def run_script(monkeypatch, *arguments):
    monkeypatch.setattr("sys.argv", ["score_model.py", *map(str, arguments)])
    runpy.run_path(str(REPOSITORY_ROOT / "scripts" / "score_model.py"), run_name="__main__")


def test_ua_matches_evaluate(evaluator, small_data):
    expected = evaluate(small_data / "ravdess", labels=FOUR_CLASSES).ua
    assert compute_ua(evaluator.predict_clean("ravdess"), FOUR_CLASSES) == expected


def test_ua_restricts_clips_and_predictions_to_labels():
    predictions = [
        make_prediction("angry", "sad"),
        make_prediction("happy", None),
        make_prediction("sad", "sad"),
    ]
    assert compute_ua(predictions) == pytest.approx(1 / 3)
    assert compute_ua(predictions, ["angry", "happy"]) == 0.5


def test_neutral_fraction_counts_spans_with_speech():
    assert metrics.compute_neutral_fraction([Span(0, 3, "neutral"), Span(3, 4, "sad"), Span(4, 5)]) == 0.5


def test_auc_ranks_by_neutral_probability():
    results = [
        ClipResult(Utterance(Path(), emotion), Span(0, 1, probabilities={"neutral": probability}))
        for emotion, probability in [("neutral", 0.9), ("neutral", 0.3), ("other", 0.4), ("other", 0.1)]
    ]
    assert metrics.compute_non_neutral_auc(results) == 0.75


def test_overlap_counts_simultaneous_turns_once():
    assert compute_overlap_s([Span(0, 2), Span(1, 3)], [Span(1.5, 5)]) == 1.5


def test_calm_recordings_are_seeded_and_have_two_turns_of_each_emotion():
    recordings = list(sampling.generate_calm_recordings(CLIPS))
    assert recordings == list(sampling.generate_calm_recordings(CLIPS))
    assert [{clip.speaker for clip in turns} for turns in recordings] == [{"a"}, {"b"}]
    first, second = ([clip.emotion for clip in turns] for turns in recordings)
    assert first != second
    assert Counter(first) == {"neutral": 30, "angry": 2, "happy": 2, "sad": 2}
    assert set(Counter(recordings[0]).values()) == {1, 6}


def test_sustained_recordings_have_one_speaker_and_emotion():
    recordings = list(sampling.generate_sustained_recordings(CLIPS))
    assert [Counter((clip.speaker, clip.emotion) for clip in turns) for turns in recordings] == [
        {(speaker, emotion): 8} for speaker in "ab" for emotion in ("angry", "happy", "sad")
    ]


def test_subset_is_balanced():
    assert set(
        Counter((clip.speaker, clip.emotion) for clip in sampling.select_subset(CLIPS, 2)).values()
    ) == {2}


def test_degradation_is_seeded_per_clip(evaluator, small_data):
    def add_white_noise(samples, rng):
        return samples + rng.normal(0, 0.003, len(samples)).astype("float32")

    clips = evaluator.read_test_clips("cremad")[:2]
    expected = ModelCardEvaluator(None, small_data).classify_clips(clips[::-1], add_white_noise)[::-1]
    assert evaluator.classify_clips(clips, add_white_noise) == expected != evaluator.classify_clips(clips)


def test_simulated_recording_reuses_inference_of_its_clips(small_data, monkeypatch):
    predict, calls = EmotionModel.predict, []
    monkeypatch.setattr(EmotionModel, "predict", lambda *arguments: calls.append(1) or predict(*arguments))
    evaluator = ModelCardEvaluator(None, small_data)
    clips = evaluator.read_test_clips("ravdess")
    evaluator.classify_clips(clips)
    expected_count = len(calls)
    (results,) = evaluator.classify_recordings([clips[::-1]])
    assert len(calls) == expected_count >= len(clips)
    assert [clip for clip, _ in results] == clips[::-1]


def test_correlates_only_predicted_dimensions(evaluator, monkeypatch):
    results = [
        ClipResult(clip, replace(span, arousal=1 - float(clip.extra["arousal"]) / 5, valence=None))
        for clip, span in evaluator.classify_corpus("emotale")
    ]
    monkeypatch.setattr(evaluator, "classify_clips", lambda _: results)
    (measurement,) = acted.measure_dimensions(evaluator)
    assert (measurement.name, measurement.value) == ("Correlation of arousal", pytest.approx(-1))


def test_counts_multiply_adds_of_dynamic_shapes():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 20]>
        graph (float[1, 2, T] x, float[3, 2, 5] kernel, float[N, 7] weights) => (float[1, 3, 7] y) {
            hidden = Conv(x, kernel)
            y = MatMul(hidden, weights)
        }""")
    shapes = {"x": (1, 2, 14), "kernel": (3, 2, 5), "weights": (10, 7)}
    inputs = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
    assert count_multiply_adds(model, inputs) == 3 * 10 * 2 * 5 + 3 * 7 * 10


def test_rejects_unreadable_test_clip(small_data, tmp_path):
    shutil.copytree(small_data / "nemo", tmp_path / "nemo")
    (corrupt_path := next(tmp_path.rglob("*.opus"))).write_text("not audio")
    with pytest.raises(InputError, match=corrupt_path.name):
        ModelCardEvaluator(None, tmp_path).predict_clean("nemo")


def test_report_states_each_measurement_once_with_its_protocol(evaluator):
    sections = report.compute_report(evaluator)
    assert {name for name, items in sections.items() if not items} <= {"dimensions", "held-out"}
    measurements = [item for items in sections.values() for item in items]
    markdown = report.format_report(sections)
    for item in measurements:
        assert item.protocol
        assert markdown.count(f"| {item.name} |") == 1
    values = {item.name: item.value for item in measurements}
    assert values["Angry calls ranked in the top tenth"] == 1
    assert 0.7 < values["Speech found: meetings"] <= 1
    assert 0.5 < values["Multiply-adds"] < 2.5


def test_summary_starts_with_cross_corpus_mean(evaluator):
    scores = compute_summary_scores(evaluator)
    assert [score.name for score in scores] == [
        name for names in report.SUMMARY_NAMES.values() for name in names
    ]
    corpora = ("ravdess", "nemo", "emotale", "korean")
    expected = np.mean([compute_ua(evaluator.predict_clean(corpus), FOUR_CLASSES) for corpus in corpora])
    assert scores[0].value == pytest.approx(expected)


def test_saves_neutral_bias_plot(evaluator, tmp_path):
    save_neutral_bias_plot(evaluator, tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_script_writes_selected_section(small_data, tmp_path, monkeypatch, capsys):
    run_script(monkeypatch, small_data, "--only", "spontaneous", "--json", tmp_path / "scores.json")
    ((name, [record]),) = json.loads((tmp_path / "scores.json").read_text()).items()
    assert name == "spontaneous"
    assert f"| {record['name']} | {record['value']:.1%} | {record['protocol']} |" in capsys.readouterr().out


def test_script_reports_missing_corpus_in_one_line(tmp_path, monkeypatch):
    with pytest.raises(SystemExit, match=r"^error: .*ravdess"):
        run_script(monkeypatch, tmp_path)
