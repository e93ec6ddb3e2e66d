"""Speech output, and tracking of when the robot's microphones pick it up."""

import threading
import time
from collections.abc import Hashable
from typing import Any

from tonewise.apps.robot.connection import Connection, Future

ECHO_TAIL_S = 0.4
SPEECH_TIMEOUT_S = 30  # A lost end event must not mute audio capture indefinitely.


class TextToSpeech:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._end_times: dict[Hashable, float] = {}  # By utterance id, including the echo tail.
        self._lock = threading.Lock()
        self._speech_future: Future | None = None
        with connection.use_optional_feature("detection of other programs' speech"):
            connection.add_event_handler("ALTextToSpeech/Status", self._handle_status_event)

    def is_audible_at(self, timestamp: float) -> bool:
        """`timestamp` is a recent value of `time.monotonic`."""
        with self._lock:
            return any(timestamp < end_time for end_time in self._end_times.values())

    def start_speech(self, text: str) -> bool:
        """Return False if speech is unavailable."""
        with self._connection.use_optional_feature("speech"):
            # Unlike ALAnimatedSpeech, this service neither moves the robot nor executes commands in the text.
            self._speech_future = self._connection.start_call("ALTextToSpeech", "say", text)
            utterance_id = object()
            self._record_start(utterance_id)
            self._speech_future.addCallback(lambda _: self._record_end(utterance_id))
            return True
        return False

    def is_speaking(self) -> bool:
        """Whether a phrase from `start_speech` is in progress. Other programs' speech does not count."""
        if self._speech_future is not None and self._speech_future.isFinished():
            future, self._speech_future = self._speech_future, None
            with self._connection.use_optional_feature("speech"):
                self._connection.wait_for_result(future)
        return self._speech_future is not None and self.is_audible_at(time.monotonic())

    def stop_speech(self) -> None:
        if self.is_speaking():
            with self._connection.use_optional_feature("speech interruption"):
                self._connection.call_method("ALTextToSpeech", "stopAll")

    def _handle_status_event(self, event: Any) -> None:
        utterance_id, status = event[:2]
        if status == "started":
            self._record_start(utterance_id)
        elif status in ("done", "stopped", "thrown"):
            self._record_end(utterance_id)

    def _record_start(self, utterance_id: Hashable) -> None:
        now = time.monotonic()
        with self._lock:
            recent_end_times = {
                key: end_time
                for key, end_time in self._end_times.items()
                if end_time > now - SPEECH_TIMEOUT_S
            }
            # An existing entry takes precedence, because the end event may arrive first.
            self._end_times = {utterance_id: now + SPEECH_TIMEOUT_S} | recent_end_times

    def _record_end(self, utterance_id: Hashable) -> None:
        with self._lock:
            self._end_times[utterance_id] = time.monotonic() + ECHO_TAIL_S
