"""A simulated NAO: a subprocess that serves the real qi protocol on loopback."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from tonewise.apps.robot.address import Address
from tonewise.runtime.errors import InputError, TonewiseError

LogRecord = dict[str, Any]


@dataclass(frozen=True)
class SimulatedSpeaker:
    """The source of the played audio. Positive yaw is the robot's left; positive pitch is down."""

    yaw_deg: float = 40
    pitch_deg: float = -18
    distance_m: float = 0.7
    name: str = "Alex"  # Empty for an unrecognized face.


class Simulator:
    """`on_record` receives a log record for each NAOqi call and each simulation event."""

    def __init__(
        self,
        *,
        port: int = 0,
        missing_services: Sequence[str] = (),
        on_record: Callable[[LogRecord], None] = lambda _: None,
    ) -> None:
        self.playback_ended = threading.Event()  # Also set when the process exits.
        self.error_message: str | None = None
        self._on_record = on_record
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(port), *missing_services],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"QI_EVENTLOOP_THREAD_COUNT": "16"},  # Each phrase or LED fade blocks a thread.
            start_new_session=True,  # It must survive Ctrl-C, so that the bridge can restore its state.
        )
        self._records = (json.loads(line) for line in self.process.stdout or () if line.endswith("\n"))
        for record in self._records:
            on_record(record)
            if "url" in record:
                self.address = Address.parse(record["url"])
                break
        else:
            raise TonewiseError("the robot simulator failed to start")
        self._reader_thread = threading.Thread(target=self._read_records, daemon=True)
        self._reader_thread.start()

    def play_recording(self, path: Path, speaker: SimulatedSpeaker | None = None) -> None:
        """Play a recording in real time, starting once a client subscribes to the microphones."""
        if not path.is_file():
            raise InputError(f"{path}: {'not a regular' if path.exists() else 'no such'} file")
        self.playback_ended.clear()
        self.send_command("play_recording", str(path.resolve()), asdict(speaker or SimulatedSpeaker()))

    def send_command(self, method: str, *arguments: Any) -> None:
        """Call a method of the subprocess's `SimulatorController`."""
        print(json.dumps([method, *arguments]), file=self.process.stdin, flush=True)

    def close(self) -> None:
        self.process.kill()
        self._reader_thread.join()
        with suppress(BrokenPipeError), self.process:
            pass

    def _read_records(self) -> None:
        for record in self._records:
            self._on_record(record)
            if "ended" in record:
                self.error_message = record["error_message"]
                self.playback_ended.set()
        if not self.playback_ended.is_set():
            self.error_message = "the robot simulator exited unexpectedly"
            self.playback_ended.set()
