"""A corrupt feature file, checkpoint or fold result is rebuilt, and changes no result."""

import shutil

import numpy as np
import pytest
import torch

from tests.support.trainers import make_trainer
from tests.training.conftest import EXAMPLE_RECIPE_PATH
from tonewise.experiments.crossval import crossval
from tonewise.runtime.utils.checksum import has_valid_checksum
from tonewise.runtime.utils.progress import ignore_progress
from tonewise.training import loop


def truncate_file(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def flip_middle_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def test_rebuilds_features_and_folds(corpus, cache_directory):
    def run_crossval():
        return crossval(corpus, recipe=EXAMPLE_RECIPE_PATH, settings={"epochs": 2, "copies": 1}, folds=2)

    expected = run_crossval()
    paths = [*cache_directory.rglob("*.json"), *cache_directory.rglob("*.npz")]
    for index, path in enumerate(paths):
        (truncate_file, flip_middle_bit)[index % 2](path)
    run = run_crossval()
    assert (run.predictions, run.curves) == (expected.predictions, expected.curves)
    assert len(paths) > 2 and all(map(has_valid_checksum, paths))


@pytest.mark.parametrize("corrupt", [truncate_file, flip_middle_bit, lambda path: shutil.rmtree(path.parent)])
def test_rebuilds_features_corrupted_during_run(corpus, corrupt):
    feature_cache = make_trainer(corpus).feature_cache
    feature_cache.prepare_clips([0], copies=1, threads=1, progress=ignore_progress)
    example = feature_cache.variants[0, 1][0]
    expected = feature_cache.load_inputs(example)
    feature_cache.memory_cache.clear()
    corrupt(example.path)
    np.testing.assert_equal(feature_cache.load_inputs(example), expected)


@pytest.mark.parametrize("corrupt", [truncate_file, flip_middle_bit])
def test_restarts_after_corrupt_checkpoint(corpus, cache_directory, monkeypatch, corrupt):
    monkeypatch.setattr(loop, "CHECKPOINT_INTERVAL_S", 0)
    trainer = make_trainer(corpus, epochs=3, patience=0)
    expected, positions = trainer.fit(range(24)), []

    def interrupt_third_epoch(task, completed_epochs, total):
        if completed_epochs > 2:
            raise KeyboardInterrupt

    trainer.progress = interrupt_third_epoch
    with pytest.raises(KeyboardInterrupt):
        trainer.fit(range(24))
    (checkpoint_path,) = cache_directory.rglob("*.ckpt")
    corrupt(checkpoint_path)
    trainer.progress = lambda task, completed_epochs, total: positions.append(completed_epochs)
    restarted = trainer.fit(range(24))
    assert positions[0] <= 1
    torch.testing.assert_close(restarted.network.state_dict(), expected.network.state_dict(), rtol=0, atol=0)
