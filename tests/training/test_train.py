import numpy as np
import pytest
import torch

from tests.support.audio import SAMPLE_RATE, read_emodb_clip, read_manifest
from tests.support.trainers import SMALL_SETTINGS, make_trainer
from tests.training.conftest import EXAMPLE_RECIPE_PATH
from tonewise import ModelError, Recognizer, UsageError
from tonewise.evaluation.scoring import evaluate
from tonewise.experiments.train import train
from tonewise.training import feature_cache, loop
from tonewise.training.recipe import load_recipe
from tonewise.training.sampler import BatchSampler


def test_train_on_two_corpora_then_analyze(run, data, rows, write_manifest):
    jl_rows = [row for row in read_manifest(data / "jl") if row["emotion"] in ("angry", "sad", "excited")][
        ::12
    ]
    corpora = write_manifest(rows), write_manifest(jl_rows, "jl_subset")
    status, stdout, _ = run("train -o model.onnx --drop excited --set layers=2 --set copies=1", *corpora)
    assert status == 0 and "angry, sad" in stdout
    (span,) = run(
        "analyze --model model.onnx --whole --format jsonl", data / "emodb/wav/16a02Tc.flac"
    ).records
    assert span["emotion"] == "sad"
    assert Recognizer("model.onnx").card.training_data[0].clips == len(rows)
    assert not evaluate(corpora[0], "model.onnx").speaker_independent
    with pytest.raises(UsageError, match="takes no baseline"):
        Recognizer("model.onnx").for_speaker(rows[0]["path"])


@pytest.mark.parametrize(
    "settings", [{"pooling": "moments", "halve_after": 1}, {"pooling": "attention"}, {"tuned_layers": 1}]
)
def test_default_recipe_variants_train_and_export(corpus, data, tmp_path, settings):
    train(corpus, tmp_path / "m.onnx", settings=SMALL_SETTINGS | settings, threads=1)
    recognizer = Recognizer(tmp_path / "m.onnx")
    emotions = [
        recognizer.classify(read_emodb_clip(data, name), sample_rate=SAMPLE_RATE).emotion
        for name in ("16a02Tc", "16a01Wb")
    ]
    assert emotions == ["sad", "angry"]


def test_excludes_test_clips_and_ignores_leaky_validation_split(rows, write_manifest, tmp_path):
    splits = [
        "test" if row["speaker"] == "03" else ("train", "validation")[index % 2]
        for index, row in enumerate(rows)
    ]
    corpus = write_manifest([row | {"split": split} for row, split in zip(rows, splits, strict=True)])
    card = train(corpus, tmp_path / "m.onnx", recipe=EXAMPLE_RECIPE_PATH, settings={"epochs": 1}).card
    assert (card.training_data[0].clips, len(card.training_data[0].speakers)) == (40, 5)
    assert card.scores[0].protocol.startswith("1 held-out speaker")


def test_resumed_run_matches_uninterrupted_run(corpus, monkeypatch):
    trainer, epochs = make_trainer(corpus, epochs=6, patience=0, copies=1), []
    uninterrupted = trainer.fit(range(48))
    monkeypatch.setattr(loop, "CHECKPOINT_INTERVAL_S", 0)

    def fail_once(task, completed_epochs, total):
        epochs.append(completed_epochs)
        if completed_epochs > 4 and not any(epoch > 4 for epoch in epochs[:-1]):
            raise MemoryError

    trainer.progress = fail_once
    with pytest.raises(MemoryError):
        trainer.fit(range(48))
    resume_index = len(epochs)
    resumed = trainer.fit(range(48))
    assert epochs[resume_index] > 4 and resumed.curve == uninterrupted.curve
    assert torch.equal(resumed.network.classifier.weight, uninterrupted.network.classifier.weight)


def test_early_stopping_keeps_best_epoch(corpus):
    model = make_trainer(corpus, epochs=60, patience=2, learning_rate=0.3, schedule="constant").fit(range(48))
    assert len(model.curve) < 60
    assert model.card.scores[0].value == max(row["validation_ua"] for row in model.curve)


def test_normalizer_uses_training_clips_only(corpus):
    trainer = make_trainer(corpus, "default", **SMALL_SETTINGS | {"epochs": 1})
    network = trainer.fit(range(32), range(32, 48)).network
    statistics = [
        trainer.feature_cache.load_inputs(example)["statistics"]
        for clip_index in range(32)
        for example in trainer.feature_cache.variants[clip_index, 0]
    ]
    assert np.allclose(network.normalizer.mean, np.mean(statistics, axis=0, dtype=float), atol=1e-4)


def test_feature_cache_is_content_addressed_and_disk_backed(rows, write_manifest, tmp_path, monkeypatch):
    original_model = make_trainer(write_manifest(rows), epochs=2).fit(range(48))
    for row in rows:
        (tmp_path / row["path"].name).write_bytes(row["path"].read_bytes())
    relocated_trainer = make_trainer(
        write_manifest([row | {"path": tmp_path / row["path"].name} for row in rows]), epochs=2
    )
    monkeypatch.setattr(feature_cache, "read_audio", None)
    monkeypatch.setattr(feature_cache, "MEMORY_CACHE_BYTES", 0)
    assert (
        relocated_trainer.fit(range(48)).curve == original_model.curve
        and not relocated_trainer.feature_cache.memory_cache
    )


@pytest.mark.parametrize(
    ("balance", "train_counts"),
    [("oversample", [12, 12]), ("undersample", [4, 4]), ("resample", [8, 8]), ("none", [12, 4])],
)
def test_balancing_applies_to_training_batches_only(corpus, balance, train_counts):
    trainer = make_trainer(corpus, balance=balance, max_window_s=20)
    clips = trainer.filter_nonempty_clips([0, 1, 2, 3, 8, 9, 10, 11, 16, 17, 18, 19, 4, 5, 6, 7])
    for training, expected in ((True, train_counts), (False, [12, 4])):
        batches = BatchSampler(
            trainer.feature_cache, clips, ["angry", "sad"], trainer.settings, training=training
        )
        classes = torch.cat([batch.classes for batch in batches])
        assert classes.bincount().tolist() == pytest.approx(expected, abs=3 if training else 2)
        assert (classes.bincount()[1] > 7) == (expected[1] > 7)


def test_rejects_export_that_differs_from_torch(corpus, tmp_path):
    (recipe := tmp_path / "frozen.py").write_text(
        EXAMPLE_RECIPE_PATH.read_text()
        .replace(".mean(2)", ".sum(2) / len(mel[0])")
        .replace("width: int = 32", "width: int = 8")
    )
    (output := tmp_path / "m.onnx").write_text("existing model")
    with pytest.raises(ModelError, match="differs from torch"):
        train(corpus, output, recipe=recipe, settings={"epochs": 5})
    assert output.read_text() == "existing model"


def test_recipe_file_error_reports_line_number(tmp_path):
    (recipe := tmp_path / "typo.py").write_text("import torch\ntorch.nn.Liner\n")
    with pytest.raises(UsageError, match="line 2: AttributeError"):
        load_recipe(recipe)
