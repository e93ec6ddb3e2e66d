"""Control of the eye LEDs, head and arms, with their original state saved and restored."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from tonewise.apps.robot.connection import Connection, Future, RemoteCall, ServiceError
from tonewise.apps.robot.joints import HEAD_JOINTS, Pose, clamp_pose

EYE_LED_GROUP = "FaceLeds"
DEFAULT_EYE_COLOR = 0xFFFFFF
FADE_DURATION_S = 0.2
HEAD_SPEED_FRACTION, ARM_SPEED_FRACTION = 0.2, 0.12  # Of each motor's maximum speed.
STIFFNESS = 0.6  # Enough to lift an arm, but compliant when a person pushes it.
TOLERANCE = 0.02  # For angles in radians, and for stiffness.
MOVE_TIMEOUT_S = 5  # The robot's collision avoidance may prevent a joint from reaching its target.
AUTONOMOUS_ABILITIES = ["BasicAwareness", "AutonomousBlinking", "BackgroundMovement"]


@dataclass
class SavedState:
    """The original state of whatever is currently modified. It persists across reconnections."""

    angles: dict[str, float] = field(default_factory=dict)
    stiffnesses: dict[str, float] = field(default_factory=dict)
    eye_calls: list[RemoteCall] = field(default_factory=list)


class MotionController:
    def __init__(self, connection: Connection, saved_state: SavedState) -> None:
        self._connection, self._saved_state = connection, saved_state
        self._restore_eye_calls: list[RemoteCall] = [
            ("ALLeds", "fadeRGB", EYE_LED_GROUP, DEFAULT_EYE_COLOR, 0.0)
        ]
        self._fade_future: Future | None = None

    def pause_abilities(self) -> None:
        """Disable the abilities that also drive the head, eyes and arms, but not Autonomous Life itself."""
        connection = self._connection
        try:
            for ability in AUTONOMOUS_ABILITIES:
                if connection.call_method("ALAutonomousLife", "getAutonomousAbilityEnabled", ability):
                    setter = ("ALAutonomousLife", "setAutonomousAbilityEnabled", ability)
                    connection.apply_change((*setter, False), undo_call=(*setter, True))
        except ServiceError:  # NAOqi 2.1 lacks these methods.
            with connection.use_optional_feature("pausing autonomous movement"):
                if connection.call_method("ALBasicAwareness", "isAwarenessRunning"):
                    connection.apply_change(
                        ("ALBasicAwareness", "stopAwareness"),
                        undo_call=("ALBasicAwareness", "startAwareness"),
                    )

    def save_eye_state(self) -> None:
        with suppress(ServiceError):  # The fallback is DEFAULT_EYE_COLOR.
            leds = self._connection.call_method("ALLeds", "listGroup", EYE_LED_GROUP)
            intensities = self._run_calls(("ALLeds", "getIntensity", led) for led in leds)
            self._restore_eye_calls = [
                ("ALLeds", "setIntensity", led, intensity)
                for led, intensity in zip(leds, intensities, strict=True)
            ]

    def set_eye_color(self, color: int) -> None:
        with self._connection.use_optional_feature("eye colors"):
            self._saved_state.eye_calls = self._restore_eye_calls
            self._fade_future = self._connection.start_call(
                "ALLeds", "fadeRGB", EYE_LED_GROUP, color, FADE_DURATION_S
            )

    def start_move(self, pose: Pose) -> bool:
        """Return False if movement is unavailable."""
        with self._connection.use_optional_feature("movement"):
            joints, saved = list(pose), self._saved_state
            angles, stiffnesses = (
                dict(zip(joints, values, strict=True))
                for values in self._run_calls(
                    [("ALMotion", "getAngles", joints, True), ("ALMotion", "getStiffnesses", joints)]
                )
            )
            saved.angles = angles | saved.angles
            saved.stiffnesses = stiffnesses | saved.stiffnesses
            if relaxed_joints := [joint for joint in joints if stiffnesses[joint] < STIFFNESS - TOLERANCE]:
                self._connection.call_method("ALMotion", "setStiffnesses", relaxed_joints, STIFFNESS)
            self._set_angles(pose)
            return True
        return False

    def wait_for_pose(self, pose: Pose) -> Iterator[None]:
        """Yield until the joints reach `pose`, for at most MOVE_TIMEOUT_S."""
        deadline, target = time.monotonic() + MOVE_TIMEOUT_S, clamp_pose(pose)
        with self._connection.use_optional_feature("movement"):
            while target and time.monotonic() < deadline:
                angles = self._connection.call_method("ALMotion", "getAngles", list(target), False)
                if all(
                    abs(angle - target_angle) < TOLERANCE
                    for angle, target_angle in zip(angles, target.values(), strict=True)
                ):
                    return
                yield

    def get_saved_arm_pose(self) -> Pose:
        return {joint: angle for joint, angle in self._saved_state.angles.items() if joint not in HEAD_JOINTS}

    def restore_pose(self, pose: Pose) -> Iterator[None]:
        """Yield until the eyes and the joints of `pose` are restored."""
        connection, saved = self._connection, self._saved_state
        with connection.use_optional_feature("eye colors"):
            if self._fade_future is not None:
                connection.wait_for_result(self._fade_future)
        with connection.use_optional_feature("eye colors"):
            self._run_calls(saved.eye_calls)
        saved.eye_calls = []
        saved_stiffnesses = saved.stiffnesses
        with connection.use_optional_feature("movement"):
            stiffnesses = connection.call_method("ALMotion", "getStiffnesses", list(pose)) if pose else []
            # Zero or increased stiffness means that the robot rested, woke or restarted: skip that joint.
            target = {
                joint: pose[joint]
                for joint, stiffness in zip(pose, stiffnesses, strict=True)
                if 0 < stiffness < max(saved_stiffnesses[joint], STIFFNESS) + TOLERANCE
            }
            if target:
                self._set_angles(target)
                yield from self.wait_for_pose(target)  # Lowering stiffness first would drop a raised arm.
                connection.call_method(
                    "ALMotion", "setStiffnesses", list(target), [saved_stiffnesses[joint] for joint in target]
                )
        for joint in pose:
            del saved.angles[joint], saved_stiffnesses[joint]

    def restore_saved_state(self) -> Iterator[None]:
        return self.restore_pose(dict(self._saved_state.angles))

    def _set_angles(self, pose: Pose) -> None:
        pose = clamp_pose(pose)
        speed = HEAD_SPEED_FRACTION if set(pose) <= set(HEAD_JOINTS) else ARM_SPEED_FRACTION
        self._connection.call_method("ALMotion", "setAngles", list(pose), list(pose.values()), speed)

    def _run_calls(self, calls: Iterable[RemoteCall]) -> list[Any]:
        """Start all calls before waiting for any, so that they cost one round trip."""
        futures = [self._connection.start_call(*call) for call in calls]
        return [self._connection.wait_for_result(future) for future in futures]
