"""Streaming recognition on the robot's front microphone, excluding the robot's own speech."""

import os
import queue
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import qi
from numpy.typing import NDArray

from tonewise.apps.robot.connection import CLIENT_NAME, Connection, ServiceError
from tonewise.apps.robot.text_to_speech import TextToSpeech
from tonewise.runtime.audio.waveform import SAMPLE_RATE
from tonewise.runtime.inference.recognizer import Recognizer
from tonewise.runtime.types import Span

FRONT_MICROPHONE, INTERLEAVED = 3, 0  # ALAudioDevice constants.
MAX_QUEUED_BUFFERS = 120  # Of 85 to 170 ms each. Further buffers are dropped.
READ_TIMEOUT_S = 0.1
SUBSCRIBE_RETRY_DELAY_S = 0.25


@dataclass(frozen=True)
class DetectedUtterance:
    span: Span  # In seconds since the first buffer.
    start_time: float  # As `time.monotonic`.
    is_ongoing: bool  # The segment reached the model's maximum duration without a pause.


class AudioCapture:
    def __init__(
        self, connection: Connection, tts: TextToSpeech, recognizer: Recognizer, *, typed: bool = True
    ) -> None:
        self._tts = tts
        # Speakers change often in front of a robot, so their statistics must not be pooled.
        self._recognizer = recognizer.with_self_baseline(False)
        self._buffers: queue.Queue[tuple[int, NDArray[np.int16]]] = queue.Queue(MAX_QUEUED_BUFFERS)
        # The monotonic time of sample 0, as estimated from each recent buffer.
        self._origin_estimates: deque[float] = deque(maxlen=MAX_QUEUED_BUFFERS)
        self._origin_time = 0.0
        self._stream = self._recognizer.stream()
        self._stream_offset = 0  # The index of the stream's first sample.
        self._expected_offset = 0
        self.samples_received = 0

        # After a lost connection the old service can stay registered for minutes, so the name is unique.
        name = f"{CLIENT_NAME}_{os.urandom(4).hex()}"
        connection.register_service(name, _create_receiver(self._enqueue_buffer, typed))
        connection.call_method(
            "ALAudioDevice", "setClientPreferences", name, SAMPLE_RATE, FRONT_MICROPHONE, INTERLEAVED
        )
        _subscribe_with_retry(connection, name)
        self._last_buffer_time = time.monotonic()

    @property
    def seconds_since_audio(self) -> float:
        return time.monotonic() - self._last_buffer_time

    @property
    def is_queue_empty(self) -> bool:
        return self._buffers.empty()

    def process_next_buffer(self) -> list[DetectedUtterance]:
        """Wait up to READ_TIMEOUT_S for a buffer, and return the utterances that end in it."""
        try:
            offset, samples = self._buffers.get(timeout=READ_TIMEOUT_S)
        except queue.Empty:
            return []
        if offset != self._expected_offset:  # An utterance must not span dropped audio.
            self._stream, self._stream_offset = self._recognizer.stream(), offset
        self._expected_offset = offset + len(samples)
        return [self._build_utterance(span) for span in self._stream.push(samples)]

    def _build_utterance(self, span: Span) -> DetectedUtterance:
        offset_s = self._stream_offset / SAMPLE_RATE
        start, end = round(offset_s + span.start, 3), round(offset_s + span.end, 3)
        return DetectedUtterance(
            replace(span, start=start, end=end),
            start_time=self._origin_time + start,
            is_ongoing=self._stream.peek() is not None,
        )

    def _enqueue_buffer(self, channel_count: int, sample_count: int, buffer: Any) -> None:
        """Runs on a qi thread. Calls are serialized."""
        if channel_count != 1 or not isinstance(buffer, bytes | bytearray) or len(buffer) != 2 * sample_count:
            return
        offset, self._last_buffer_time = self.samples_received, time.monotonic()
        self.samples_received += sample_count
        # Wi-Fi latency varies, so the least delayed buffer best maps sample indices to local time.
        self._origin_estimates.append(self._last_buffer_time - self.samples_received / SAMPLE_RATE)
        self._origin_time = min(self._origin_estimates)
        if not self._tts.is_audible_at(self._origin_time + offset / SAMPLE_RATE):
            with suppress(queue.Full):
                self._buffers.put_nowait((offset, np.frombuffer(bytes(buffer), "<i2")))


def _create_receiver(on_buffer: Callable[[int, int, Any], None], typed: bool) -> object:
    """Return an object with a single method, because qi exposes all methods of a service."""

    class Receiver:
        def processRemote(self, channel_count: int, sample_count: int, timestamp: Any, buffer: Any) -> None:
            on_buffer(channel_count, sample_count, buffer)

    if typed:  # Without a signature, bytes sent from Python arrive as str.
        qi.bind(qi.Void, [qi.Int32, qi.Int32, qi.Dynamic, qi.Buffer])(Receiver.processRemote)
    return Receiver()


def _subscribe_with_retry(connection: Connection, name: str) -> None:
    """NAOqi 2.8 can take seconds to discover a new service."""
    deadline = time.monotonic() + connection.timeout_s
    while time.monotonic() < deadline:
        with suppress(ServiceError):
            return connection.subscribe_to_service("ALAudioDevice", name)
        time.sleep(SUBSCRIBE_RETRY_DELAY_S)
    return connection.subscribe_to_service("ALAudioDevice", name)
