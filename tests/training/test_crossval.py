import json
import os
import subprocess
import sys

import pytest

from tests.support.audio import read_manifest
from tests.support.waiting import wait_until
from tests.training.conftest import EXAMPLE_RECIPE_PATH
from tonewise.experiments.crossval import crossval
from tonewise.training.trainer import Trainer

FAST_SETTINGS = {"epochs": 3}


@pytest.fixture
def fit_calls(monkeypatch):
    """The training and validation clips of each network that is trained."""
    calls, train_network = [], Trainer._train_network

    def record_call(self, labels, train, validation, *arguments):
        calls.append([[self.clips[index] for index in indices] for indices in (train, validation)])
        return train_network(self, labels, train, validation, *arguments)

    monkeypatch.setattr(Trainer, "_train_network", record_call)
    return calls


def test_speaker_identity_labels_score_at_chance_without_leakage(data, write_manifest):
    all_rows = read_manifest(data / "banglaser")
    actors = sorted({row["speaker"] for row in all_rows})[:24]
    rows = [
        {"path": row["path"], "speaker": actor, "emotion": f"team {index % 4}"}
        for index, actor in enumerate(actors)
        for row in [row for row in all_rows if row["speaker"] == actor][:20]
    ]
    corpus, settings = write_manifest(rows), {"copies": 0}
    speaker_run, random_run = (
        crossval(corpus, settings=settings, split=split) for split in ("speakers", "random")
    )
    assert speaker_run.speaker_independent and speaker_run.ua < 0.42
    assert not random_run.speaker_independent and random_run.ua > 0.75


def test_test_speakers_are_excluded_from_training(corpus, fit_calls):
    run = crossval(
        corpus, recipe=EXAMPLE_RECIPE_PATH, settings=FAST_SETTINGS | {"refit": True, "copies": 1}, folds=3
    )
    assert len(fit_calls) == 6 and len(run.predictions) == 48
    for fold, (initial_fit, refit) in zip(
        "123", zip(fit_calls[::2], fit_calls[1::2], strict=True), strict=True
    ):
        train, validation, refit_speakers = (
            {clip.speaker for clip in clips} for clips in (*initial_fit, refit[0])
        )
        test_speakers = {prediction.speaker for prediction in run.predictions if prediction.fold == fold}
        assert (
            validation
            and not train & validation
            and refit_speakers == train | validation
            and not refit_speakers & test_speakers
        )


def test_killed_run_reuses_completed_folds(corpus, cache_directory, fit_calls):
    options = ["--recipe", EXAMPLE_RECIPE_PATH, "--folds", "6", "--threads", "1"]
    command = [sys.executable, "-m", "tonewise", "crossval", corpus, *options]

    def count_completed_folds():
        return len(list(cache_directory.glob("training/runs/[!.]*.json")))

    environment = os.environ | {"TONEWISE_CACHE": str(cache_directory)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: count_completed_folds() or process.poll() is not None, timeout_s=600)
        finally:
            process.kill()
    completed_count = count_completed_folds()
    run = crossval(corpus, recipe=EXAMPLE_RECIPE_PATH, folds=6, threads=1)
    assert 0 < completed_count < 6 and len(fit_calls) == 6 - completed_count and len(run.predictions) == 48


def test_changed_data_settings_or_recipe_invalidate_cache(rows, write_manifest, fit_calls, tmp_path):
    (recipe := tmp_path / "recipes" / "custom.py").parent.mkdir()
    recipe.write_text(EXAMPLE_RECIPE_PATH.read_text())

    def count_trained_folds(**options):
        fit_calls.clear()
        crossval(write_manifest(rows), **{"recipe": recipe, "settings": FAST_SETTINGS, "folds": 2} | options)
        return len(fit_calls)

    assert [
        count_trained_folds(),
        count_trained_folds(),
        count_trained_folds(seed=1),
        count_trained_folds(settings={"epochs": 2}),
    ] == [2, 0, 2, 2]
    recipe.write_text(EXAMPLE_RECIPE_PATH.read_text().replace("ReLU", "GELU"))
    assert count_trained_folds() == 2
    rows[0] = rows[0] | {"emotion": "sad"}
    assert count_trained_folds() == 2


def test_reports_unreadable_clip_and_scores_remainder(run, rows, write_manifest, tmp_path):
    (tmp_path / "corrupt.wav").write_bytes(b"RIFF" * 100)
    corpus = write_manifest([*rows, rows[0] | {"path": tmp_path / "corrupt.wav"}])
    result = run(
        "crossval --folds 2 --set epochs=20 --json run.json --report run.html --recipe",
        EXAMPLE_RECIPE_PATH,
        corpus,
    )
    assert result.status == 1 and "corrupt.wav" in result.stderr_lines[-1]
    saved_run = json.loads((tmp_path / "run.json").read_text())
    assert (
        saved_run["ua"] > 0.8 and saved_run["speaker_independent"] and saved_run["labels"] == ["angry", "sad"]
    )
    assert {"train_loss", "validation_ua"} <= saved_run["curves"]["1"][0].keys()


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ("--set epocs=3", "'epochs'"),
        ("--set epochs=many", "integer"),
        ("--set learning_rate=nan", "learning_rate"),
        ("--set augment=noise,echo", "telephone"),
        ("--set layers=9", "at most 6"),
        ("--set preset=huge", "default"),
        ("--set epochs", "KEY=VALUE"),
        ("--recipe defualt", "'default'"),
        ("--recipe gone.py", "no such recipe"),
    ],
)
def test_rejects_invalid_options(run, corpus, options, expected_message):
    status, _, stderr_lines = run(f"crossval {options}", corpus)
    assert status == 2 and expected_message in stderr_lines[-1]
