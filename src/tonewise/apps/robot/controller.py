"""The sequence of one reaction: eye color, head turn, gesture and phrase, then the saved pose."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from math import degrees, inf, radians

from tonewise.apps.robot.audio_capture import DetectedUtterance
from tonewise.apps.robot.event import Action, Event
from tonewise.apps.robot.joints import Pose
from tonewise.apps.robot.localization import MAX_SONAR_YAW_RAD, YAW_TOLERANCE_RAD, Face, SpeakerLocalizer
from tonewise.apps.robot.motion import MotionController
from tonewise.apps.robot.phrases import format_phrase
from tonewise.apps.robot.reactions import Reactions
from tonewise.apps.robot.text_to_speech import TextToSpeech

SEARCH_PITCH_RAD = radians(-12)  # Upward, because a NAO is shorter than most speakers.
FACE_TIMEOUT_S = 0.6
MIN_GESTURE_CLEARANCE_M = 0.3
GESTURE_HOLD_S = 1
POLL_INTERVAL_S = 0.02


class ReactionController:
    def __init__(
        self,
        reactions: Reactions,
        motion: MotionController,
        tts: TextToSpeech,
        localizer: SpeakerLocalizer,
        *,
        use_arms: bool,
    ) -> None:
        self._reactions, self._motion, self._tts, self._localizer = reactions, motion, tts, localizer
        self._use_arms = use_arms
        self._cooldown_end_s = -inf
        self._head_yaw: float | None = None
        self._reaction_counts: Counter[str] = Counter()
        self._remaining_steps: Iterator[None] = iter(())

    def start_reaction(self, utterance: DetectedUtterance) -> Event:
        """Return once the reaction has started. `step_reaction` completes it without blocking capture."""
        if skip_reason := self._get_skip_reason(utterance):
            return Event(utterance.span, skip_reason)
        self._cooldown_end_s = utterance.span.end + self._reactions.cooldown_s
        reaction = self._reactions.get_reaction(utterance.span)
        self._motion.set_eye_color(reaction.eye_color)

        sound_yaw = self._localizer.estimate_sound_yaw(utterance.start_time)
        obstacle = self._localizer.detect_obstacle()
        yaw = obstacle.yaw if obstacle and sound_yaw is None else sound_yaw
        if face := self._turn_to_speaker(yaw):
            yaw = face.yaw
        speaker_echo = obstacle if yaw is not None and abs(yaw) < MAX_SONAR_YAW_RAD else None
        detections = {"sound": sound_yaw, "sonar": speaker_echo, "face": face}

        pose = self._motion.get_saved_arm_pose()  # The previous gesture may be unfinished.
        can_gesture = self._use_arms and not (obstacle and obstacle.distance_m < MIN_GESTURE_CLEARANCE_M)
        pose = {**pose, **reaction.pose} if can_gesture else pose
        has_moved = bool(pose) and self._motion.start_move(pose)

        span = replace(utterance.span, speaker=face.name if face else None)
        template = reaction.phrases[self._reaction_counts[reaction.name] % len(reaction.phrases)]
        self._reaction_counts[reaction.name] += 1
        text = format_phrase(template, name=span.speaker, emotion=span.emotion or "")
        action = Action(
            reaction=reaction.name,
            eyes=f"#{reaction.eye_color:06x}",
            gesture=reaction.gesture if can_gesture and has_moved else None,
            said=text if text and self._tts.start_speech(text) else None,
            direction_deg=None if yaw is None else round(degrees(yaw)),
            distance_m=round(speaker_echo.distance_m, 2) if speaker_echo else None,
            located_by=[sensor for sensor, detection in detections.items() if detection is not None],
        )
        self._remaining_steps = self._finish_reaction(pose)
        return Event(span, action)

    def step_reaction(self) -> bool:
        """Advance the current reaction by one step. Return False if it has finished."""
        return any(True for _ in self._remaining_steps)

    def _get_skip_reason(self, utterance: DetectedUtterance) -> str | None:
        # These strings are documented values of the event's `skipped` field.
        if utterance.is_ongoing:
            return "the speaker goes on"
        if utterance.span.end < self._cooldown_end_s:
            return "cool-down"
        return "the robot is speaking" if self._tts.is_audible_at(time.monotonic()) else None

    def _turn_to_speaker(self, yaw: float | None) -> Face | None:
        """Called only after the utterance, to keep motor noise out of the model's input."""
        face = self._localizer.find_face(yaw)
        if face is None and yaw is not None:
            head_pose = {"HeadYaw": yaw, "HeadPitch": SEARCH_PITCH_RAD}
            is_new_direction = self._head_yaw is None or abs(yaw - self._head_yaw) > YAW_TOLERANCE_RAD
            self._head_yaw = yaw
            if self._motion.start_move(head_pose) and is_new_direction and self._localizer.has_camera:
                for _ in self._hold_pose(head_pose, FACE_TIMEOUT_S):
                    if face := self._localizer.find_face(yaw):
                        break
                    time.sleep(POLL_INTERVAL_S)
        if face:
            self._head_yaw = face.yaw
            self._motion.start_move({"HeadYaw": face.yaw, "HeadPitch": face.pitch})
        return face

    def _hold_pose(self, pose: Pose, duration_s: float) -> Iterator[None]:
        yield from self._motion.wait_for_pose(pose)
        deadline = time.monotonic() + duration_s
        while time.monotonic() < deadline:
            yield

    def _finish_reaction(self, pose: Pose) -> Iterator[None]:
        yield from self._hold_pose(pose, GESTURE_HOLD_S)
        while self._tts.is_speaking():
            yield
        yield from self._motion.restore_pose(self._motion.get_saved_arm_pose())
