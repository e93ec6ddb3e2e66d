"""Real-time input for the simulated microphones and camera."""

import queue
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from math import radians, remainder, tau

import numpy as np

from tonewise.apps.robot.simulator import SimulatedSpeaker
from tonewise.apps.robot.simulator.nao import SimulatedNao, log_record
from tonewise.apps.robot.simulator.services import ALL_MICROPHONES
from tonewise.runtime.audio.recording import Recording
from tonewise.runtime.audio.waveform import EMPTY_WAVEFORM, SAMPLE_RATE, Samples
from tonewise.runtime.errors import TonewiseError

BUFFER_SAMPLES = 1365  # 85 ms, as on a real robot.
SILENT_BUFFER: Samples = np.zeros(BUFFER_SAMPLES, np.float32)
TRAILING_SILENCE_BUFFERS = 9  # Enough for the VAD to end the last segment.
MIN_LOCALIZATION_RMS = 0.003
LOCALIZATION_ERROR_RAD = radians(7)
LOUDSPEAKER_AZIMUTH_RAD = radians(-100)
HALF_FIELD_OF_VIEW_RAD = radians(30.5), radians(23.8)  # Horizontal, vertical.


class SimulatedEnvironment:
    def __init__(self, nao: SimulatedNao) -> None:
        self.nao = nao
        self.recordings: queue.SimpleQueue[tuple[str, SimulatedSpeaker]] = queue.SimpleQueue()
        self.is_muted = False  # Simulates a firewall that blocks the audio callbacks.
        self._buffers = self._generate_buffers()
        self._recent_speech: deque[Samples] = deque([SILENT_BUFFER], maxlen=24)

    def run(self) -> None:
        start_time = time.monotonic()
        for tick in count(1):
            time.sleep(max(0, start_time + tick * BUFFER_SAMPLES / SAMPLE_RATE - time.monotonic()))
            if tick % 2 and self.nao.subscribers["ALFaceDetection"]:
                self._emit_face_event()
            if self.nao.subscribers["ALAudioDevice"] and not self.is_muted:
                self._send_audio(next(self._buffers))

    def _generate_buffers(self) -> Iterator[Samples]:
        while True:
            if self.recordings.empty():
                yield SILENT_BUFFER
                continue
            path, self.nao.speaker = self.recordings.get()
            pending, error_message = EMPTY_WAVEFORM, None
            log_record(playing=path)  # The first buffer is due now, so playback started one buffer earlier.
            try:
                for (block,) in Recording(path).read_blocks():
                    pending = np.concatenate([pending, block])
                    while len(pending) >= BUFFER_SAMPLES:
                        yield pending[:BUFFER_SAMPLES]
                        pending = pending[BUFFER_SAMPLES:]
            except TonewiseError as error:
                error_message = str(error)
            yield np.pad(pending, (0, BUFFER_SAMPLES - len(pending)))
            yield from [SILENT_BUFFER] * TRAILING_SILENCE_BUFFERS
            log_record(ended=path, error_message=error_message)

    def _send_audio(self, samples: Samples) -> None:
        if samples.std() > MIN_LOCALIZATION_RMS:
            self._recent_speech.append(samples)
            head_yaw = self._get_head_transform()[5]
            self._emit_sound_event(radians(self.nao.speaker.yaw_deg) + LOCALIZATION_ERROR_RAD - head_yaw)
        if self.nao.is_speaking:  # There is no synthesizer, so recent input replaces the robot's speech.
            samples = samples + self._recent_speech[0]
            self._recent_speech.rotate(-1)
            self._emit_sound_event(LOUDSPEAKER_AZIMUTH_RAD)
        pcm = np.round(samples * 32768).clip(-32768, 32767).astype("<i2")
        for callback, microphones, deinterleaved in list(self.nao.subscribers["ALAudioDevice"].values()):
            channels = np.tile(pcm.repeat(3), (4, 1)) if microphones == ALL_MICROPHONES else pcm[None]
            with suppress(RuntimeError):  # The client has disconnected.
                callback(*channels.shape, _get_timestamp(), channels.tobytes("C" if deinterleaved else "F"))

    def _emit_sound_event(self, azimuth: float) -> None:
        if self.nao.subscribers["ALSoundLocalization"]:
            head = self._get_head_transform()
            event = [_get_timestamp(), [remainder(azimuth, tau), 0.0, 0.6, 0.1], head, head]
            self.nao.raise_event("ALSoundLocalization/SoundLocated", event)

    def _emit_face_event(self) -> None:
        speaker, head = self.nao.speaker, self._get_head_transform()
        yaw, pitch = radians(speaker.yaw_deg) - head[5], radians(speaker.pitch_deg) - head[4]
        face = [[0, yaw, pitch, 0.2, 0.2], [1, 0.8 if speaker.name else 0.0, speaker.name]]
        is_visible = abs(yaw) < HALF_FIELD_OF_VIEW_RAD[0] and abs(pitch) < HALF_FIELD_OF_VIEW_RAD[1]
        event = [_get_timestamp(), [face, []], head, head, 0] if is_visible else []
        self.nao.raise_event("FaceDetected", event)

    def _get_head_transform(self) -> list[float]:
        """Return (x, y, z, roll, pitch, yaw), in meters and radians."""
        return [0.0, 0.0, 0.1265, 0.0, self.nao.joints["HeadPitch"].angle, self.nao.joints["HeadYaw"].angle]


def _get_timestamp() -> list[int]:
    return list(divmod(time.time_ns() // 1000, 1_000_000))
