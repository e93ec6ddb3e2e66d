"""Files that users stored with the released commit f5af5c0 open with the same results."""

import io
import json
import os
import subprocess
import sys
import tarfile

import onnx
import pytest

from tests.compatibility.cli import run_cli
from tests.support.paths import REPOSITORY_ROOT
from tonewise import Recognizer
from tonewise.evaluation.run import Run
from tonewise.runtime.vad.model import VAD_MODEL_PATH

RELEASED_COMMIT = "f5af5c0"


@pytest.fixture(scope="module")
def released_root(tmp_path_factory):
    """The released commit's source and examples, from the repository's history.

    Its VAD weights are replaced with the current ones, so that both versions classify identical segments.
    """
    command = ["git", "-C", REPOSITORY_ROOT, "archive", RELEASED_COMMIT, "src", "examples"]
    process = subprocess.run(command, capture_output=True)
    if process.returncode:
        pytest.skip(f"commit {RELEASED_COMMIT} is not in this checkout's history")
    root = tmp_path_factory.mktemp("released")
    with tarfile.open(fileobj=io.BytesIO(process.stdout)) as archive:
        archive.extractall(root, filter="data")
    [released_vad_path] = root.rglob(VAD_MODEL_PATH.name)
    released_vad_path.write_bytes(VAD_MODEL_PATH.read_bytes())
    return root


@pytest.fixture(scope="module")
def run_released_cli(released_root):
    environment = {"PYTHONPATH": str(released_root / "src"), "TONEWISE_CACHE": str(released_root / "cache")}
    script = "import tonewise; print(tonewise.__file__)"
    module_path = subprocess.check_output([sys.executable, "-c", script], env=os.environ | environment)
    assert module_path.decode().startswith(str(released_root))
    return lambda *arguments: run_cli(*arguments, **environment)


@pytest.fixture(scope="module")
def released_default_model(released_root, run_released_cli):
    run_released_cli("export", "-o", released_root / "default.onnx")
    return released_root / "default.onnx"


def assert_contains(actual, expected):
    """Later releases may add keys, but no stored value may change."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value)
    elif isinstance(expected, list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_contains(actual_item, expected_item)
    else:
        assert actual == (pytest.approx(expected, abs=1e-6) if isinstance(expected, float) else expected)


@pytest.mark.parametrize("option", ["--self-baseline", "--no-self-baseline", "--baseline"])
def test_exported_default_model_gives_released_spans(option, released_default_model, run_released_cli, data):
    arguments = ["analyze", data.parent / "cases/audio/speech.wav", "--format", "json", option]
    if option == "--baseline":
        arguments.append(data / "emodb/wav/03b03Nb.flac")
    arguments += ["--model", released_default_model]
    expected = json.loads(run_released_cli(*arguments))
    assert len(expected["spans"]) == 2
    assert_contains(json.loads(run_cli(*arguments)), expected)


def test_model_cards_keep_every_stored_value(released_default_model, data):
    for path in (released_default_model, data.parent / "released/skipgcngat.onnx"):
        metadata = {entry.key: entry.value for entry in onnx.load(path).metadata_props}
        assert_contains(json.loads(Recognizer(path).card.to_json()), json.loads(metadata["tonewise"]))


@pytest.mark.parametrize("name", ["run-seed0.json", "run-seed1.json"])
def test_run_round_trips(name, data, tmp_path):
    path = data.parent / "released" / name
    Run.load(path).save(tmp_path / name)
    assert_contains(json.loads((tmp_path / name).read_text()), json.loads(path.read_text()))


def test_comparison_matches_released(run_released_cli, data, tmp_path):
    run = json.loads((data.parent / "released/run-seed1.json").read_text())
    (tmp_path / "other.json").write_text(json.dumps(run | {"recipe": "other"}))
    arguments = ["compare", data.parent / "released/run-seed0.json", tmp_path / "other.json", "--json"]
    run_released_cli(*arguments, tmp_path / "expected.json")
    run_cli(*arguments, tmp_path / "actual.json")
    actual, expected = (
        json.loads((tmp_path / f"{name}.json").read_text()) for name in ("actual", "expected")
    )
    assert len(expected["tests"]) == 1
    assert_contains(actual, expected)


def test_released_example_recipe_trains(released_root, data, tmp_path):
    for clip in data.glob("emodb/wav/0[38]a0[24][WN]?.flac"):
        (tmp_path / clip.name).write_bytes(clip.read_bytes())
    model, recipe = tmp_path / "mine.onnx", released_root / "examples/my_recipe.py"
    settings = ["--set", "epochs=1", "--set", "copies=0", "--set", "width=8", "--threads", "1"]
    run_cli("train", tmp_path, "-o", model, "--recipe", recipe, *settings)
    assert json.loads(run_cli("info", model, "--json"))["settings"]["width"] == 8
