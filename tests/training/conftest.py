import csv

import pytest

from tests.apps.cli.conftest import run  # noqa: F401
from tests.support.audio import read_manifest
from tests.support.paths import REPOSITORY_ROOT

EXAMPLE_RECIPE_PATH = REPOSITORY_ROOT / "examples" / "my_recipe.py"


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    """Isolate each test's checkpoints. Use one thread: torch's threads spin-wait on a loaded machine."""
    monkeypatch.setattr("tonewise.training.trainer.get_cpu_quota", lambda: 1)
    monkeypatch.setattr("tonewise.training.feature_cache.get_cache_directory", lambda: tmp_path / "cache")
    return tmp_path / "cache"


@pytest.fixture
def write_manifest(tmp_path):
    def write_rows(rows, name="corpus"):
        path = tmp_path / name / "manifest.csv"
        path.parent.mkdir(exist_ok=True)
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        return path

    return write_rows


@pytest.fixture
def rows(data):
    """Manifest rows for four angry and four sad clips of each of six EmoDB speakers."""
    all_rows, selected_rows = read_manifest(data / "emodb"), []
    for speaker in ("03", "08", "09", "11", "13", "14"):
        for emotion in ("angry", "sad"):
            matches = [row for row in all_rows if (row["speaker"], row["emotion"]) == (speaker, emotion)]
            selected_rows += matches[:4]
    return selected_rows


@pytest.fixture
def corpus(rows, write_manifest):
    return write_manifest(rows)
