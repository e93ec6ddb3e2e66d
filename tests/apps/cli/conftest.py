import json
import sys
import wave
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from tonewise.apps.cli import main
from tonewise.runtime.audio.recording import read_audio

ANALYZE_COMMAND = [sys.executable, "-m", "tonewise", "analyze"]


class CommandResult(NamedTuple):
    status: int
    stdout: str
    stderr_lines: list[str]

    @property
    def records(self):
        return [json.loads(line) for line in self.stdout.splitlines()]


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Run `tonewise` in this process, in an empty directory."""
    monkeypatch.chdir(tmp_path)

    def run_command(command, *arguments):
        monkeypatch.setattr(sys, "argv", ["tonewise", *command.split(), *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        stdout, stderr = capsys.readouterr()
        return CommandResult(exit_info.value.code, stdout, stderr.splitlines())

    return run_command


@pytest.fixture
def save(tmp_path):
    """Write a 16 kHz WAV file with the given channels, by default 0.5 s of silence."""

    def save_wav(name, *channels):
        channels = channels or [np.zeros(8000)]
        length = max(map(len, channels))
        frames = np.stack([np.pad(channel, (0, length - len(channel))) for channel in channels], axis=1)
        path = Path(tmp_path, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        with wave.open(str(path), "wb") as file:
            file.setparams((len(channels), 2, 16000, 0, "NONE", ""))
            file.writeframes((frames.clip(-1, 1) * 32767).astype("<i2").tobytes())
        return path

    return save_wav


def read_padded_clip(data, name):
    [path] = (data / "cremad").rglob(f"{name}.*")
    return np.pad(read_audio(path), 8000)


@pytest.fixture(scope="session")
def angry_clip(data):
    return read_padded_clip(data, "1051_IEO_ANG_HI")


@pytest.fixture(scope="session")
def neutral_clip(data):
    return read_padded_clip(data, "1051_IEO_NEU_XX")
