"""Simulated decoder faults. Spawned workers import this module, so it stays small."""

import ctypes
import os
import signal
from pathlib import Path

from tonewise import Recognizer


def crash_process():
    os.kill(os.getpid(), signal.SIGKILL)


def hang_process():
    ctypes.PyDLL(None).sleep(600)  # Holds the GIL.


def raise_memory_error():
    raise MemoryError


FAULTS = {b"crash": crash_process, b"hang": hang_process, b"error": raise_memory_error}


class FaultyRecognizer(Recognizer):
    """Fails on a recording whose content is a key of FAULTS, after logging its process ID."""

    def __init__(self, log_path, **options):
        super().__init__(**options)
        self.log_path = log_path
        log_path.touch()

    def timeline(self, audio, **options):
        content = Path(audio.name).read_bytes() if audio.name else audio.source.read(16)
        if fault := FAULTS.get(content):
            with self.log_path.open("a") as file:
                file.write(f"{os.getpid()}\n")
            fault()
        return super().timeline(audio, **options)

    def get_faulted_pids(self):
        return [int(line) for line in self.log_path.read_text().split()]
