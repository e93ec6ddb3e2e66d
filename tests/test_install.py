"""The built wheel, installed in an empty environment outside the checkout."""

import json
import os
import subprocess
import sys

from tests.support.paths import REPOSITORY_ROOT


def test_wheel_runs_without_torch_or_ffmpeg(tmp_path, data):
    def run_command(*command, **options):
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, **options)

    run_command(sys.executable, "-m", "build", "--outdir", tmp_path, REPOSITORY_ROOT, check=True)
    run_command(sys.executable, "-m", "venv", "venv", check=True)
    bin_directory = tmp_path / "venv" / "bin"
    run_command(bin_directory / "pip", "install", *tmp_path.glob("*.whl"), check=True)
    assert sum(file.lstat().st_size for file in bin_directory.parent.rglob("*")) < 450e6
    assert run_command(bin_directory / "python", "-c", "import torch").returncode == 1

    minimal_environment = os.environ | {"PATH": str(bin_directory), "TONEWISE_CACHE": str(tmp_path / "cache")}
    for environment in (
        minimal_environment,
        minimal_environment | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "none")},
    ):
        result = run_command(
            "tonewise", "analyze", data / "emodb/wav/03a01Wa.flac", "--format", "jsonl", env=environment
        )
        assert (json.loads(result.stdout)["emotion"], result.stderr) == ("angry", "")

    assert run_command("tonewise", "--help", env=minimal_environment).returncode == 0
    for command in (["train", ".", "-o", "m.onnx"], ["crossval", "."], ["evaluate", "."], ["serve"]):
        (line,) = run_command("tonewise", *command, env=minimal_environment).stderr.splitlines()
        assert "pip install" in line


def test_synthetic_example_has_three_spans(tmp_path, recognizer):
    subprocess.run(
        [sys.executable, REPOSITORY_ROOT / "scripts" / "synthesise.py", tmp_path / "voice.wav"], check=True
    )
    assert len(list(recognizer.timeline(tmp_path / "voice.wav"))) == 3
