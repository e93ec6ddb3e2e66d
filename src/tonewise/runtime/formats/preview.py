"""A compact preview of a recording for the viewer: waveform peaks, and MP3, which all browsers decode."""

from collections.abc import Iterator
from contextlib import suppress

import av
import numpy as np

from tonewise.runtime.audio.downmix import Downmixer
from tonewise.runtime.audio.recording import AudioSource, Recording
from tonewise.runtime.audio.waveform import SAMPLE_RATE, Samples, make_audio_frame
from tonewise.runtime.errors import InputError

PEAKS_PER_S = 100
MP3_BIT_RATE = 32_000  # A constant bit rate lets browsers seek exactly.
MP3_DELAY_SAMPLES = 1105  # Silence that LAME and the decoder prepend.

_HOP_SAMPLES = SAMPLE_RATE // PEAKS_PER_S


class PreviewEncoder:
    def __init__(self, audio: AudioSource | None, *, split_channels: bool) -> None:
        self._audio, self._split_channels = audio, split_channels
        # Per channel, 255 * sqrt(peak) for each hop. Companding keeps 8 bits adequate for quiet recordings.
        self.peaks: list[bytearray] = []

    def encode_mp3(self) -> Iterator[bytes]:
        """Yield MP3 chunks of the mono downmix, appending to `peaks` as a side effect."""
        encoder = av.CodecContext.create("libmp3lame", "w")
        encoder.sample_rate, encoder.layout, encoder.format = SAMPLE_RATE, "mono", "fltp"
        encoder.bit_rate = MP3_BIT_RATE
        encoder.options = {"compression_level": "7"}  # Twice as fast as the default.
        downmixer, skip_samples = Downmixer(SAMPLE_RATE), MP3_DELAY_SAMPLES
        for block in self._read_aligned_blocks():
            block_peaks = np.abs(block).reshape(len(block), -1, _HOP_SAMPLES).max(axis=2)
            self.peaks = self.peaks or [bytearray() for _ in block]
            for channel_peaks, new_peaks in zip(self.peaks, block_peaks, strict=True):
                channel_peaks += (255 * np.sqrt(new_peaks)).astype(np.uint8).tobytes()
            samples = downmixer.push(block)[skip_samples:]
            skip_samples = max(0, skip_samples - block.shape[1])
            if len(samples):
                yield b"".join(map(bytes, encoder.encode(make_audio_frame(samples))))
        if not skip_samples:
            yield b"".join(map(bytes, encoder.encode(None)))

    def _read_aligned_blocks(self) -> Iterator[Samples]:
        """Yield blocks of shape (channel_count, a multiple of _HOP_SAMPLES)."""
        if self._audio is None:
            return
        remainder = None
        with suppress(InputError):  # The analysis has already reported the same decoding error.
            for block in Recording(self._audio).read_blocks(split_channels=self._split_channels):
                if remainder is not None and len(remainder) != len(block):
                    return
                buffer = block if remainder is None else np.concatenate([remainder, block], axis=1)
                aligned, remainder = np.split(
                    buffer, [buffer.shape[1] // _HOP_SAMPLES * _HOP_SAMPLES], axis=1
                )
                if aligned.size:
                    yield aligned.clip(-1, 1)
