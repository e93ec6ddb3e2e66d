"""The simulated robot's state: joints, LEDs, abilities and subscribers."""

import json
import threading
import time
from collections import defaultdict
from dataclasses import dataclass
from math import copysign, radians
from typing import Any

from tonewise.apps.robot.joints import ARM_JOINT_LIMITS, HEAD_JOINTS, convert_arm_angle
from tonewise.apps.robot.motion import AUTONOMOUS_ABILITIES
from tonewise.apps.robot.simulator import SimulatedSpeaker

MAX_SPEED_RAD_PER_S = radians(420)
INITIAL_ARM_ANGLES = [85, 10, -70, -25, 5, 0.3]  # In the order and units of ARM_JOINT_LIMITS.

_stdout_lock = threading.Lock()


def log_record(**fields: Any) -> None:
    with _stdout_lock:
        print(json.dumps({"timestamp": time.monotonic(), **fields}), flush=True)


@dataclass
class Joint:
    target: float
    stiffness: float = 0
    _start_angle: float = 0
    _start_time: float = 0
    _speed: float = MAX_SPEED_RAD_PER_S

    @property
    def angle(self) -> float:
        displacement = self.target - self._start_angle
        traveled = self._speed * (time.monotonic() - self._start_time)
        if traveled >= abs(displacement):
            return self.target
        return self._start_angle + copysign(traveled, displacement)

    def set_target(self, target: float, speed_fraction: float) -> None:
        if self.stiffness:
            self._start_angle, self._start_time = self.angle, time.monotonic()
            self.target, self._speed = target, speed_fraction * MAX_SPEED_RAD_PER_S

    def set_stiffness(self, stiffness: float) -> None:
        if not stiffness:
            self.set_target(self.angle, 1)
        self.stiffness = stiffness


class SimulatedNao:
    """Starts with its arms lowered, its motors off and its eye LEDs on."""

    def __init__(self, session: Any) -> None:
        self.session = session
        self.speaker = SimulatedSpeaker()
        self.joints = {name: Joint(0) for name in HEAD_JOINTS} | {
            side + name: Joint(convert_arm_angle(side, name, value))
            for side in "LR"
            for name, value in zip(ARM_JOINT_LIMITS, INITIAL_ARM_ANGLES, strict=True)
        }
        self.leds = {
            f"Face/Led/{color}/{side}/{angle}Deg/Actuator/Value": intensity
            for color, intensity in {"Red": 0.5, "Green": 0.75, "Blue": 1.0}.items()
            for side in ("Left", "Right")
            for angle in range(0, 360, 45)
        }
        self.abilities = dict.fromkeys(AUTONOMOUS_ABILITIES, True)
        self.subscribers: defaultdict[str, dict[str, Any]] = defaultdict(dict)  # By service, then name.
        self.signals: defaultdict[str, list[Any]] = defaultdict(list)
        self.is_speaking = False

    def raise_event(self, event: str, value: Any) -> None:
        for signal in list(self.signals[event]):
            signal(value)

    def get_state(self) -> dict[str, Any]:
        return {
            "angles": {name: round(joint.angle, 4) for name, joint in self.joints.items()},
            "stiffnesses": {name: joint.stiffness for name, joint in self.joints.items()},
            "leds": self.leds,
            "abilities": self.abilities,
            "subscribers": {service: list(names) for service, names in self.subscribers.items() if names},
            "services": [service["name"] for service in self.session.services()],
            "speaking": self.is_speaking,
        }
