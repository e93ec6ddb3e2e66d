"""Distinguishing corrupt files from truncated, concatenated or paused ones. FFmpeg reports none of them."""

from typing import Any

import av
from av.container import InputContainer

from tonewise.runtime.audio.container import compute_id3_tag_size
from tonewise.runtime.audio.file_view import FileView
from tonewise.runtime.errors import InputError

MAX_LOST_S = 0.5  # Ripped and concatenated MP3 files often have a few undecodable frames.
_DEFAULT_PACKET_S = 0.02
_TIMESTAMP_JITTER_S = 0.02
_TAG_SIGNATURES = (b"ID3", b"APETAGEX")  # Occur between concatenated MP3 files, with cover art of any size.
_MAX_PAGE_OVERHEAD_BYTES = 1000  # An upper bound on the non-audio bytes of a container page.

type Packet = av.Packet[Any]


class CorruptionDetector:
    """Estimates, packet by packet, the duration of the audio that decoding has lost."""

    def __init__(self, container: InputContainer, file: FileView) -> None:
        self._file, self._format = file, container.format.name
        # In such a container, bytes that belong to no audio packet were skipped by the demuxer.
        self._is_audio_only = self._format == "ogg" or (
            self._format in ("matroska,webm", "flv") and len(container.streams) == 1
        )
        self.decoded_s = self._lost_s = self._pending_lost_s = 0.0
        self._first_loss_s: float | None = None
        self._expected_time_s: float | None = None
        self._decoded_bytes = self._page_offset = self._page_bytes = self._skipped_bytes = 0

    def record_failed_packet(self, packet: Packet) -> None:
        self._record_loss(float((packet.duration or 0) * packet.time_base) or _DEFAULT_PACKET_S)
        if self._decoded_bytes and not any(signature in bytes(packet) for signature in _TAG_SIGNATURES):
            self._pending_lost_s += packet.size * self.decoded_s / self._decoded_bytes

    def record_decoded_packet(self, packet: Packet, frames: list[av.AudioFrame]) -> None:
        if packet.pos and packet.pos > self._page_offset:
            self._skipped_bytes = (
                packet.pos - self._page_offset - self._page_bytes if self._page_offset else 0
            )
            self._page_offset, self._page_bytes = packet.pos, 0
        self._page_bytes += packet.size
        self._decoded_bytes += packet.size
        # A timestamp gap without missing bytes is a pause, not a loss.
        gap_is_loss = self._format == "flac" or (
            self._is_audio_only and self._skipped_bytes > _MAX_PAGE_OVERHEAD_BYTES
        )
        for frame in frames:
            if self._pending_lost_s:  # Counted only when audio follows: trailing padding is harmless.
                self._lost_s, self._pending_lost_s = self._lost_s + self._pending_lost_s, 0
            expected_s = self._expected_time_s
            time_s = expected_s if frame.pts is None else frame.time
            if gap_is_loss and time_s and expected_s and time_s - expected_s > _TIMESTAMP_JITTER_S:
                self._record_loss(time_s - expected_s)
            duration_s = frame.samples / frame.sample_rate
            self.decoded_s += duration_s
            self._expected_time_s = (time_s or 0) + duration_s

    def raise_if_corrupt(self) -> None:
        """Call after the last packet. Also raises if no audio was decoded."""
        if self._format == "aac" and self._decoded_bytes:
            self._estimate_adts_loss()
        if self._first_loss_s is not None and (self._lost_s > MAX_LOST_S or not self.decoded_s):
            raise InputError(f"corrupt: part of the audio after {self._first_loss_s:.1f} s cannot be decoded")
        if not self.decoded_s:
            raise InputError("contains no audio samples")

    def _estimate_adts_loss(self) -> None:
        """Count bytes, since raw AAC has no timestamps and its packet offsets omit skipped data."""
        seconds_per_byte = self.decoded_s / self._decoded_bytes
        undecoded_s = (self._file.size - self._decoded_bytes) * seconds_per_byte
        if undecoded_s <= MAX_LOST_S:
            return
        contiguous_bytes = _count_contiguous_adts_bytes(self._file)
        if contiguous_bytes < self._decoded_bytes:
            self._lost_s, self._first_loss_s = undecoded_s, contiguous_bytes * seconds_per_byte

    def _record_loss(self, duration_s: float) -> None:
        self._lost_s += duration_s
        if self._first_loss_s is None:
            self._first_loss_s = self.decoded_s


def _count_contiguous_adts_bytes(file: FileView) -> int:
    """Sum the sizes of the ADTS frames before the first data that is neither a frame nor an ID3 tag."""
    offset = audio_bytes = 0
    while True:
        header = file.read_at(offset, 10)
        if tag_size := compute_id3_tag_size(header):
            offset += tag_size
        elif header.startswith(b"TAG"):
            offset += 128
        elif header[:2] >= b"\xff\xf0" and (frame_bytes := int.from_bytes(header[3:6]) >> 5 & 0x1FFF):
            offset, audio_bytes = offset + frame_bytes, audio_bytes + frame_bytes
        else:
            return audio_bytes
