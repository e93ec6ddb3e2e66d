"""Decoding of headerless PCM and mu-law byte streams."""

from enum import StrEnum
from typing import Any

import numpy as np

from tonewise.runtime.audio.downmix import Downmixer
from tonewise.runtime.audio.waveform import SAMPLE_RATE, Samples, to_float32
from tonewise.runtime.errors import InputError

# Decoded as samples, a container would be noise, with no error to explain it.
_CONTAINER_SIGNATURES = {
    b"RIFF": "WAV",
    b"RIFX": "WAV",
    b"RF64": "WAV",
    b"OggS": "Ogg",
    b"fLaC": "FLAC",
    b"\x1aE\xdf\xa3": "WebM",
    b"ID3\x03": "MP3",
    b"ID3\x04": "MP3",
}
_SIGNATURE_BYTES = 4


class Encoding(StrEnum):
    PCM16 = "pcm16"
    FLOAT32 = "float32"
    MULAW = "mulaw"

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype({"pcm16": "<i2", "float32": "<f4", "mulaw": "u1"}[self])


def _build_mulaw_table() -> Samples:
    """G.711: the inverted byte has a sign bit, 3 exponent bits and 4 mantissa bits, with a bias of 132."""
    codes = ~np.arange(256)
    magnitudes = ((((codes & 15) << 3) + 132) << (codes >> 4 & 7)) - 132
    return to_float32(np.where(codes & 128, -magnitudes, magnitudes).astype(np.int16))


_MULAW_TABLE = _build_mulaw_table()


class PcmDecoder:
    """Decodes interleaved samples to mono float32. A chunk may end at any byte."""

    def __init__(
        self, encoding: Encoding = Encoding.PCM16, channels: int = 1, sample_rate: int = SAMPLE_RATE
    ) -> None:
        self._downmixer = Downmixer(sample_rate)
        self._encoding, self._channel_count = encoding, channels
        self.frame_bytes = encoding.dtype.itemsize * channels
        self._signature = self._remainder = b""

    def decode(self, data: bytes) -> Samples:
        self._signature += data[: _SIGNATURE_BYTES - len(self._signature)]
        if container := _CONTAINER_SIGNATURES.get(self._signature):
            raise InputError(
                f"the input is an audio file ({container}), not raw samples; analyze it, or decode it first"
            )
        data = self._remainder + data
        complete_bytes = len(data) - len(data) % self.frame_bytes
        self._remainder = data[complete_bytes:]
        codes = np.frombuffer(data[:complete_bytes], self._encoding.dtype).reshape(-1, self._channel_count).T
        channels = _MULAW_TABLE[codes] if self._encoding is Encoding.MULAW else to_float32(codes)
        return self._downmixer.push(channels)
