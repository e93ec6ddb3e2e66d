"""The simulator's process. It reads JSON commands from stdin until EOF, and writes log records to stdout."""

import json
import os
import sys
import threading
from typing import Any

import qi

from tonewise.apps.robot.simulator import SimulatedSpeaker
from tonewise.apps.robot.simulator.environment import SimulatedEnvironment
from tonewise.apps.robot.simulator.nao import SimulatedNao, log_record
from tonewise.apps.robot.simulator.services import SERVICES, wrap_service


class SimulatorController:
    """`Simulator.send_command` calls these methods by name."""

    def __init__(self, port: str, *missing_services: str) -> None:
        session = qi.Session()
        session.listenStandalone(f"tcp://127.0.0.1:{port}")
        self._nao = SimulatedNao(session)
        self._environment = SimulatedEnvironment(self._nao)
        for name in SERVICES:
            if name not in missing_services:
                self.start_service(name)
        threading.Thread(target=self._environment.run, daemon=True).start()
        log_record(url=session.endpoints()[0])

    def start_service(self, name: str) -> None:
        self._nao.session.registerService(name, wrap_service(SERVICES[name](self._nao)))

    def play_recording(self, path: str, speaker: dict[str, Any]) -> None:
        self._environment.recordings.put((path, SimulatedSpeaker(**speaker)))

    def set_muted(self, is_muted: bool) -> None:
        self._environment.is_muted = is_muted

    def log_state(self) -> None:
        log_record(state=self._nao.get_state())


qi.logging.setLevel(qi.logging.SILENT)
controller = SimulatorController(*sys.argv[1:])
for method, *arguments in map(json.loads, sys.stdin):
    getattr(controller, method)(*arguments)
os._exit(0)  # qi's threads do not survive interpreter shutdown, and there is no state to save.
