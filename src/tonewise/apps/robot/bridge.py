"""The main loop: connect, react to speech, reconnect after failures, and restore the robot's state."""

import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field

from tonewise.apps.robot.address import Address
from tonewise.apps.robot.audio_capture import AudioCapture
from tonewise.apps.robot.connection import Connection, ConnectionLostError, RemoteCall, ServiceError
from tonewise.apps.robot.controller import POLL_INTERVAL_S, ReactionController
from tonewise.apps.robot.event import Event
from tonewise.apps.robot.localization import SpeakerLocalizer
from tonewise.apps.robot.motion import MotionController, SavedState
from tonewise.apps.robot.reactions import Reactions
from tonewise.apps.robot.text_to_speech import TextToSpeech
from tonewise.runtime.errors import TonewiseError
from tonewise.runtime.inference.recognizer import Recognizer

INITIAL_BACKOFF_S, MAX_BACKOFF_S = 0.5, 8


@dataclass(kw_only=True)
class Bridge:
    robot_address: Address
    recognizer: Recognizer
    reactions: Reactions
    on_event: Callable[[Event], None]
    on_notice: Callable[[str], None]
    listen_address: Address | None = None
    timeout_s: float = 5
    use_arms: bool = True
    pause_abilities: bool = True
    typed_audio: bool = True
    stop_requested: threading.Event = field(default_factory=threading.Event)  # Stops immediately.
    input_ended: threading.Event = field(default_factory=threading.Event)  # Stops after the queued audio.

    def __post_init__(self) -> None:
        self._undo_calls: list[RemoteCall] = []
        self._saved_state = SavedState()
        self._has_connected = False
        self._backoff_s = INITIAL_BACKOFF_S

    def run(self) -> None:
        while True:
            try:
                connection = Connection(
                    timeout_s=self.timeout_s, undo_calls=self._undo_calls, on_notice=self.on_notice
                )
                with closing(connection):
                    self._run_session(connection)
                return
            except (ConnectionLostError, ServiceError) as error:
                if not self._has_connected:  # More likely a wrong address than a transient failure.
                    raise TonewiseError(f"{self.robot_address}: {error}") from error
                if not self.stop_requested.is_set():
                    self.on_notice(f"{self.robot_address}: {error}; retrying in {self._backoff_s:g} s")
            if self.stop_requested.wait(self._backoff_s) or self.input_ended.is_set():
                break
            self._backoff_s = min(2 * self._backoff_s, MAX_BACKOFF_S)
        if self._undo_calls or self._saved_state != SavedState():
            raise TonewiseError(
                f"{self.robot_address} is unreachable, so its state was not restored; restart the robot"
            )

    def _run_session(self, connection: Connection) -> None:
        endpoints = connection.connect(self.robot_address, self.listen_address)
        motion, tts = MotionController(connection, self._saved_state), TextToSpeech(connection)
        try:
            _restore_robot(connection, motion, tts)  # Reverts changes left by a lost connection.
            if self.pause_abilities:
                motion.pause_abilities()
            motion.save_eye_state()
            localizer = SpeakerLocalizer(connection, tts)
            controller = ReactionController(self.reactions, motion, tts, localizer, use_arms=self.use_arms)
            try:
                capture = AudioCapture(connection, tts, self.recognizer, typed=self.typed_audio)
            except ServiceError as error:
                raise ServiceError(
                    f"no microphone ({error}); the robot must be able to reach {endpoints}"
                ) from error
            self._has_connected = True
            self.on_notice(f"listening through {self.robot_address}")
            self._process_audio(connection, capture, controller, endpoints)
        except BaseException:
            with suppress(ConnectionLostError):
                _restore_robot(connection, motion, tts)
            raise
        _restore_robot(connection, motion, tts)

    def _process_audio(
        self, connection: Connection, capture: AudioCapture, controller: ReactionController, endpoints: str
    ) -> None:
        while not self.stop_requested.is_set():
            is_drained = self.input_ended.is_set() and capture.is_queue_empty
            for utterance in capture.process_next_buffer():
                self.on_event(controller.start_reaction(utterance))
            if not controller.step_reaction() and is_drained:
                return
            connection.check_health()
            if capture.seconds_since_audio > self.timeout_s and not self.input_ended.is_set():
                # Raises if the connection itself is stalled, rather than only the audio.
                connection.call_method("ALAudioDevice", "ping")
                raise ConnectionLostError(
                    f"no audio for {self.timeout_s:g} s; the robot must be able to reach {endpoints}, "
                    "so check the firewall and --listen"
                )
            if capture.samples_received:
                self._backoff_s = INITIAL_BACKOFF_S


def _restore_robot(connection: Connection, motion: MotionController, tts: TextToSpeech) -> None:
    tts.stop_speech()
    for _ in motion.restore_saved_state():
        time.sleep(POLL_INTERVAL_S)
    connection.undo_changes()
