import pytest
import torch

from tests.apps.cli.conftest import run  # noqa: F401


@pytest.fixture(autouse=True)
def isolate_training(monkeypatch, tmp_path):
    """Fix the seed, use one thread, and start with an empty cache, so that no earlier run resumes."""
    torch.manual_seed(0)
    torch.set_num_threads(1)
    monkeypatch.setattr("tonewise.training.feature_cache.get_cache_directory", lambda: tmp_path / "cache")
