import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

import tonewise  # Before any test imports onnxruntime, since it disables telemetry.
from tests.support.paths import REPOSITORY_ROOT

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs start with it ignored.


@pytest.fixture(scope="session")
def data():
    """The speech data directory: optional for users, required in CI."""
    directory = Path(os.environ.get("TONEWISE_DATA", REPOSITORY_ROOT.parent / "shared" / "data"))
    if not directory.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no speech data in {directory}")
    return directory


@pytest.fixture(scope="session")
def recognizer():
    return tonewise.Recognizer(threads=1)
