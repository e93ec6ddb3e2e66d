"""The WebSocket `/v1/stream`: receives raw PCM and sends spans."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
from fastapi import WebSocket, WebSocketDisconnect, status
from pydantic import ValidationError

from tonewise import InputError, Recognizer, UsageError
from tonewise.apps.server.auth import SUBPROTOCOL, build_error_response
from tonewise.apps.server.metrics import ServerMetrics
from tonewise.apps.server.schema import StreamOptions, format_validation_error
from tonewise.apps.server.settings import ServerSettings
from tonewise.runtime.audio.pcm import PcmDecoder
from tonewise.runtime.audio.waveform import Samples
from tonewise.runtime.inference.partial_results import PartialResultStream, StreamResult

# Processing 20 ms of audio costs about as much as 100 ms, so the chunk size grows with the stream count.
CHUNK_S_PER_STREAM = 0.001
MAX_CHUNK_S = 0.1
MAX_BASELINE_SAMPLES = 60 * 48_000
MAX_CLOSE_REASON_BYTES = 123  # The limit of a close frame.

CloseFrame = tuple[int, str]  # Code and reason.
_SHUTDOWN_FRAME = status.WS_1012_SERVICE_RESTART, "the server is shutting down"


class _StreamSession:
    """The state of one stream. Its first `baseline_s` seconds are enrollment audio and yield no spans."""

    def __init__(self, recognizer: Recognizer, options: StreamOptions) -> None:
        self._recognizer = options.configure_recognizer(recognizer)
        self._sample_rate, self._provisional = options.effective_sample_rate, options.provisional
        self._decoder = PcmDecoder(options.encoding, options.channels, self._sample_rate)
        self.bytes_per_s = self._decoder.frame_bytes * self._sample_rate
        self._enrollment_chunks: list[Samples] = []
        self._enrollment_remaining = round(options.baseline_s * self._sample_rate)  # In samples.
        if self._enrollment_remaining > MAX_BASELINE_SAMPLES:
            raise UsageError(
                f"baseline_s must be at most {MAX_BASELINE_SAMPLES // self._sample_rate} "
                f"at sample_rate={self._sample_rate}, got {options.baseline_s:g}"
            )
        self._stream = None if self._enrollment_remaining else self._open_stream(self._recognizer)

    def process_chunk(self, data: bytes, is_last: bool) -> list[StreamResult]:
        samples = self._decoder.decode(data)
        if self._stream is None:
            enrollment_chunk, samples = np.split(samples, [self._enrollment_remaining])
            self._enrollment_chunks.append(enrollment_chunk)
            self._enrollment_remaining -= len(enrollment_chunk)
            if self._enrollment_remaining and is_last:
                missing_s = self._enrollment_remaining / self._sample_rate
                raise InputError(f"the stream ended {missing_s:g} s before the end of baseline_s")
            if self._enrollment_remaining:
                return []
            enrollment_samples, self._enrollment_chunks = np.concatenate(self._enrollment_chunks), []
            recognizer = self._recognizer.for_speaker(enrollment_samples, sample_rate=self._sample_rate)
            self._stream = self._open_stream(recognizer)
        return self._stream.push(samples) + (self._stream.finish() if is_last else [])

    def _open_stream(self, recognizer: Recognizer) -> PartialResultStream:
        return PartialResultStream(recognizer, self._sample_rate, provisional=self._provisional)


class StreamHandler:
    def __init__(self, recognizer: Recognizer, settings: ServerSettings, metrics: ServerMetrics) -> None:
        self._recognizer, self._settings, self._metrics = recognizer, settings, metrics
        self._executor = ThreadPoolExecutor(recognizer.threads, "stream")  # Never queued behind uploads.
        self._stream_count = 0
        self._receive_timeouts: set[asyncio.Timeout] = set()
        self._is_shutting_down = False
        metrics.active_streams.set_function(lambda: self._stream_count)

    async def handle_connection(self, socket: WebSocket) -> None:
        max_streams = self._settings.max_streams
        if self._is_shutting_down or self._stream_count >= max_streams:
            limit_message = f"the server is at its limit of {max_streams} streams"
            detail = _SHUTDOWN_FRAME[1] if self._is_shutting_down else limit_message
            await socket.send_denial_response(build_error_response(503, detail))
            return
        self._stream_count += 1
        try:
            with suppress(WebSocketDisconnect, TimeoutError):
                await socket.accept(SUBPROTOCOL if SUBPROTOCOL in socket.scope["subprotocols"] else None)
                # Errors go in the close frame, because browsers do not expose a rejected handshake's body.
                try:
                    code, reason = await self._run_session(socket)
                except ValidationError as error:
                    code, reason = status.WS_1008_POLICY_VIOLATION, format_validation_error(error)
                except (InputError, UsageError) as error:
                    code, reason = status.WS_1008_POLICY_VIOLATION, str(error)
                async with asyncio.timeout(self._settings.stall_timeout_s):
                    await socket.close(code, reason.encode()[:MAX_CLOSE_REASON_BYTES].decode(errors="ignore"))
        finally:
            self._stream_count -= 1

    async def close_streams(self) -> None:
        """Send each stream its final spans, and wait until all are closed."""
        self._is_shutting_down = True
        for timeout in self._receive_timeouts:
            if not timeout.expired():
                timeout.reschedule(0)
        while self._stream_count:
            await asyncio.sleep(0.02)

    async def _run_session(self, socket: WebSocket) -> CloseFrame:
        session = _StreamSession(self._recognizer, StreamOptions.model_validate(dict(socket.query_params)))
        received_s, close_frame = 0.0, None
        while close_frame is None:
            min_chunk_s = min(MAX_CHUNK_S, CHUNK_S_PER_STREAM * self._stream_count)
            data, close_frame = await self._receive_chunk(socket, min_chunk_s * session.bytes_per_s)
            chunk_s = len(data) / session.bytes_per_s
            received_s += chunk_s
            if received_s > self._settings.max_duration_s:
                reason = f"the stream exceeds the limit of {self._settings.max_hours:g} hours"
                close_frame = status.WS_1008_POLICY_VIOLATION, reason
            future = self._executor.submit(session.process_chunk, data, close_frame is not None)
            results = await asyncio.wrap_future(future)
            self._metrics.audio_seconds.labels("stream").inc(chunk_s)
            for result in results:
                if not result.provisional:
                    self._metrics.count_spans([result.span])
                async with asyncio.timeout(self._settings.stall_timeout_s):
                    await socket.send_json(result.to_dict())
        return close_frame

    async def _receive_chunk(self, socket: WebSocket, min_bytes: float) -> tuple[bytes, CloseFrame | None]:
        """Return at least `min_bytes` of audio or, if the stream ends, the remainder and a close frame."""
        data, idle_timeout_s = b"", self._settings.idle_timeout_s
        while len(data) < min_bytes:
            if self._is_shutting_down:
                return data, _SHUTDOWN_FRAME
            try:
                async with asyncio.timeout(idle_timeout_s) as timeout:
                    self._receive_timeouts.add(timeout)
                    try:
                        message = await socket.receive()
                    finally:
                        self._receive_timeouts.remove(timeout)
            except TimeoutError:
                idle_frame = status.WS_1008_POLICY_VIOLATION, f"no frame received for {idle_timeout_s:g} s"
                return data, _SHUTDOWN_FRAME if self._is_shutting_down else idle_frame
            if message["type"] == "websocket.disconnect":
                raise WebSocketDisconnect
            if (text := message.get("text")) is not None:
                if text.strip() == "finish":
                    return data, (status.WS_1000_NORMAL_CLOSURE, "")
                reason = "a text frame must be 'finish'; send audio as binary frames"
                return data, (status.WS_1003_UNSUPPORTED_DATA, reason)
            data += message["bytes"]
        return data, None
