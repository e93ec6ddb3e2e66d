import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tonewise import ModelError, Recognizer, UsageError
from tonewise.runtime.models import registry, whisper
from tonewise.runtime.models.registry import get_model_path
from tonewise.runtime.utils.progress import ignore_progress


def start_export(tmp_path, **environment):
    """Start `tonewise export` with the model and Hub caches under `tmp_path`."""
    environment |= {"TONEWISE_CACHE": str(tmp_path / "pamięć"), "HF_HOME": str(tmp_path / "hub")}
    command = [sys.executable, "-m", "tonewise", "export", "-o", tmp_path / "out.onnx"]
    return subprocess.Popen(command, env=os.environ | environment, stderr=subprocess.PIPE, text=True)


def test_rejects_unknown_model_name():
    with pytest.raises(UsageError, match=r"one of default.*, got 'huge'"):
        get_model_path("huge")


def test_concurrent_first_runs_populate_cache_for_offline_use(tmp_path):
    for process in [start_export(tmp_path), start_export(tmp_path)]:
        assert process.communicate()[1].startswith("Wrote")
        assert process.returncode == 0
    assert start_export(tmp_path, HF_HUB_OFFLINE="1").wait() == 0
    assert (tmp_path / "out.onnx").read_bytes() == get_model_path().read_bytes()


def test_offline_first_run_reports_remedy(tmp_path):
    process = start_export(tmp_path, HF_HUB_OFFLINE="1")
    (line,) = process.communicate()[1].splitlines()
    assert process.returncode == 1
    assert "TONEWISE_WHISPER" in line
    assert not list(tmp_path.rglob("*.onnx"))


@pytest.fixture
def small_model(tmp_path, monkeypatch):
    """Replace assembly with a constant, in an empty cache."""
    monkeypatch.setenv("TONEWISE_CACHE", str(tmp_path))
    monkeypatch.setattr(registry, "_assemble_model", lambda *_: b"assembled model")
    return b"assembled model"


def create_file(path, *, accessed_days_ago, modified_days_ago):
    path.touch()
    os.utime(path, tuple(time.time() - days * 86_400 for days in (accessed_days_ago, modified_days_ago)))
    return path


def test_rebuilds_model_with_flipped_weight_bit(tmp_path, monkeypatch):
    expected_path = get_model_path()
    content = bytearray(expected_path.read_bytes())
    content[len(content) // 2] ^= 1
    (tmp_path / expected_path.name).write_bytes(content)
    (tmp_path / "default.tmp").write_bytes(b"from a killed run")
    monkeypatch.setenv("TONEWISE_CACHE", str(tmp_path))
    assert get_model_path().read_bytes() == expected_path.read_bytes()
    assert {path.name for path in tmp_path.iterdir()} <= {expected_path.name, "default.lock"}


def test_rebuilds_truncated_or_extended_model(small_model):
    path = get_model_path()
    for content in (b"", small_model[:-1], small_model + b"\0"):
        path.write_bytes(content)
        assert get_model_path().read_bytes() == small_model


def test_assembly_removes_only_unused_models(small_model, tmp_path):
    def create_files(*names, accessed_days_ago=8):
        ages = {"accessed_days_ago": accessed_days_ago, "modified_days_ago": 90}
        return [create_file(tmp_path / name, **ages) for name in names]

    stem = "default-" + "0" * 16
    unused_paths = create_files(f"{stem}.onnx", f"{stem}.lock", f"{stem}-{'1' * 16}.onnx")
    retained_paths = create_files("default-mine.onnx")
    retained_paths += create_files(f"default-{'2' * 16}.onnx", accessed_days_ago=6)
    get_model_path(whisper_directory=tmp_path).unlink()
    assert all(path.exists() for path in unused_paths)
    get_model_path()
    assert [path for path in unused_paths + retained_paths if path.exists()] == retained_paths


def test_records_use_in_modification_time(small_model):
    path = create_file(get_model_path(), accessed_days_ago=90, modified_days_ago=90)
    assert time.time() - get_model_path().stat().st_mtime < 86_400 and get_model_path() == path


def test_does_not_write_to_complete_cache(tmp_path, monkeypatch):
    cached_path = Path(shutil.copy(get_model_path(), tmp_path))
    mtime_ns = cached_path.stat().st_mtime_ns
    monkeypatch.setenv("TONEWISE_CACHE", str(tmp_path))
    assert get_model_path() == cached_path
    assert (list(tmp_path.iterdir()), cached_path.stat().st_mtime_ns) == ([cached_path], mtime_ns)


def test_unwritable_cache_reports_remedy(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TONEWISE_CACHE", str(tmp_path / "file" / "cache"))
    with pytest.raises(ModelError, match="set TONEWISE_CACHE"):
        Recognizer()


def test_verifies_local_whisper_checkpoint(tmp_path, monkeypatch):
    expected = get_model_path().read_bytes()
    checkpoint_path, range_ends = tmp_path / whisper.CHECKPOINT_FILENAME, []
    with checkpoint_path.open("wb") as file:  # A sparse file with only the byte ranges that are read.

        def copy_range(start, end):
            content = whisper._download_range(
                "openai/whisper-base", whisper.REVISIONS["base"], ignore_progress, start, end
            )
            file.seek(start)
            file.write(content)
            range_ends.append(end)
            return content

        whisper._read_tensors(copy_range, lambda name: not name.startswith("layers.5"))

    monkeypatch.setenv("TONEWISE_WHISPER", str(tmp_path))
    monkeypatch.setenv("TONEWISE_CACHE", str(tmp_path / "first"))
    assert get_model_path().read_bytes() == expected

    monkeypatch.setenv("TONEWISE_CACHE", str(tmp_path / "second"))
    with checkpoint_path.open("r+b") as file:
        file.seek(max(range_ends) - 30_000_000)
        file.write(bytes(100_000))
    with pytest.raises(ModelError, match="SHA-256 mismatch"):
        get_model_path()
    os.truncate(checkpoint_path, 1_000_000)
    with pytest.raises(ModelError, match="truncated"):
        get_model_path()
