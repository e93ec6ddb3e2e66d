"""Speaker localization by sound direction, sonar and face detection. Angles are in radians."""

import time
from collections import deque
from dataclasses import dataclass
from math import isfinite, radians, remainder, tau
from typing import Any

from tonewise.apps.robot.connection import Connection
from tonewise.apps.robot.phrases import MAX_FIELD_LENGTH, sanitize_text
from tonewise.apps.robot.text_to_speech import TextToSpeech

YAW_TOLERANCE_RAD = radians(20)  # Sound localization is accurate to 10 degrees at best.
MAX_FACE_AGE_S = 1
SONAR_KEYS = [f"Device/SubDeviceList/US/{side}/Sensor/Value" for side in ("Left", "Right")]
MAX_SONAR_DISTANCE_M = 0.8  # Larger readings are unreliable.
SONAR_AXIS_RAD = radians(25)  # Each sensor's direction, to its side.
MAX_SONAR_YAW_RAD = radians(55)  # The outer edge of each sensor's cone.


@dataclass(frozen=True)
class Face:
    yaw: float  # Relative to the torso, like the head's joint angles.
    pitch: float
    name: str | None


@dataclass(frozen=True)
class Obstacle:
    yaw: float
    distance_m: float


class SpeakerLocalizer:
    """Uses whichever sensors the robot has."""

    def __init__(self, connection: Connection, tts: TextToSpeech) -> None:
        self._connection, self._tts = connection, tts
        # (timestamp, yaw, confidence)
        self._sound_events: deque[tuple[float, float, float]] = deque(maxlen=200)
        self._face_detection: tuple[float, list[Face]] = (0, [])  # (timestamp, faces)
        self.has_camera = self._has_sonar = False
        with connection.use_optional_feature("sound localization"):
            connection.add_event_handler("ALSoundLocalization/SoundLocated", self._handle_sound_event)
            connection.subscribe_to_service("ALSoundLocalization")
        with connection.use_optional_feature("face detection"):
            connection.add_event_handler("FaceDetected", self._handle_face_event)
            connection.subscribe_to_service("ALFaceDetection")
            self.has_camera = True
        with connection.use_optional_feature("sonar"):
            connection.subscribe_to_service("ALSonar")
            self._has_sonar = True

    def estimate_sound_yaw(self, start_time: float) -> float | None:
        """Return the confidence-weighted mode of the yaws since `start_time`, which is robust to outliers."""
        events = [
            (yaw, confidence)
            for timestamp, yaw, confidence in self._sound_events.copy()
            if timestamp >= start_time
        ]

        def sum_nearby_confidence(candidate_yaw: float) -> float:
            return sum(
                confidence
                for yaw, confidence in events
                if _compute_angular_distance(candidate_yaw, yaw) < YAW_TOLERANCE_RAD
            )

        return max((yaw for yaw, _ in reversed(events)), key=sum_nearby_confidence, default=None)

    def detect_obstacle(self) -> Obstacle | None:
        """Return the nearest object in front of the torso. It is not necessarily the speaker."""
        if self._has_sonar:
            with self._connection.use_optional_feature("sonar"):
                distances_m = [self._connection.call_method("ALMemory", "getData", key) for key in SONAR_KEYS]
                echoes = {
                    yaw: distance_m
                    for yaw, distance_m in zip((SONAR_AXIS_RAD, -SONAR_AXIS_RAD), distances_m, strict=True)
                    if distance_m and 0 < distance_m < MAX_SONAR_DISTANCE_M
                }
                if echoes:
                    return Obstacle(sum(echoes.keys()), min(echoes.values()))
        return None

    def find_face(self, yaw: float | None) -> Face | None:
        """Return the face nearest to `yaw`. With several candidates it has no name, to avoid a wrong one."""
        timestamp, faces = self._face_detection
        candidates = [
            face
            for face in faces
            if yaw is None or _compute_angular_distance(face.yaw, yaw) < YAW_TOLERANCE_RAD
        ]
        if not candidates or time.monotonic() - timestamp > MAX_FACE_AGE_S:
            return None
        nearest = min(candidates, key=lambda face: _compute_angular_distance(face.yaw, yaw or 0))
        return nearest if len(candidates) == 1 else Face(nearest.yaw, nearest.pitch, None)

    # The lengths of event lists vary by NAOqi version, so the handlers index instead of unpacking.

    def _handle_sound_event(self, event: Any) -> None:
        now, yaw = time.monotonic(), event[1][0] + event[2][5]
        if isfinite(yaw) and not self._tts.is_audible_at(now):
            self._sound_events.append((now, remainder(yaw, tau), event[1][2]))

    def _handle_face_event(self, event: Any) -> None:
        faces = [
            Face(
                yaw=event[2][5] + face[0][1],
                pitch=event[2][4] + face[0][2],
                name=sanitize_text(face[1][2], MAX_FIELD_LENGTH) or None,
            )
            for face in (event[1][:-1] if event else [])  # The last item is not a face.
        ]
        self._face_detection = time.monotonic(), [face for face in faces if isfinite(face.yaw + face.pitch)]


def _compute_angular_distance(first_yaw: float, second_yaw: float) -> float:
    return abs(remainder(first_yaw - second_yaw, tau))
