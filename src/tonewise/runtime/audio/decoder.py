"""Decoding one audio stream of a container to blocks of PCM samples."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from numpy.typing import NDArray

from tonewise.runtime.audio.container import MediaFile
from tonewise.runtime.audio.corruption import CorruptionDetector
from tonewise.runtime.audio.file_view import FileView
from tonewise.runtime.audio.waveform import MAX_CHANNELS, validate_sample_rate
from tonewise.runtime.errors import InputError, UsageError

MAX_BLOCK_S = 4
MAX_BLOCK_VALUES = 1 << 21  # Over all channels.
SEEK_PREROLL_S = 1  # A lossy decoder needs the preceding frames to converge.
# A smaller jump in presentation timestamps is jitter. A larger one is a timestamp reset.
MIN_GAP_S, MAX_GAP_S = 0.1, 3600
MAX_TOTAL_GAP_HOURS = 6  # Gaps occupy no bytes, so a tiny file could otherwise expand to years of silence.
MAX_ORIGIN_PACKETS = 1000

Block = tuple[NDArray[Any], int]  # Samples of shape (channels, samples), and their sample rate.


def compute_block_length(channel_count: int, sample_rate: int) -> int:
    return min(MAX_BLOCK_S * sample_rate, MAX_BLOCK_VALUES // channel_count)


def find_origin(container: InputContainer, media_file: MediaFile) -> float:
    """Return the timestamp, in seconds, that a player shows as 0: the start of the earliest stream."""
    origin_s = (container.start_time or 0) / av.time_base
    video_indices = [
        stream.index
        for stream in container.streams.video
        if Disposition.attached_pic not in stream.disposition
    ]
    if container.start_time == 0 or not video_indices:
        return origin_s
    # FFmpeg's `start_time` ignores a video stream that it is not allowed to decode.
    with media_file.open_container() as probe, suppress(av.FFmpegError):
        for packet in islice(probe.demux(), MAX_ORIGIN_PACKETS):
            if packet.stream_index in video_indices and packet.pts is not None and not packet.is_discard:
                video_start_s = float(packet.pts * packet.time_base)
                return video_start_s if container.start_time is None else min(origin_s, video_start_s)
    return origin_s


class Decoder:
    def __init__(self, container: InputContainer, file: FileView, stream_index: int, origin_s: float) -> None:
        self._container, self._stream = container, container.streams.audio[stream_index]
        self._stream.codec_context.thread_count = 1
        self._corruption_detector = CorruptionDetector(container, file)
        self._origin_s = origin_s

    def decode_blocks(self, start_s: float = 0) -> Iterator[Block]:
        """Yield the audio from `start_s`. Timestamp gaps are filled with silence, to preserve timing."""
        position_s: float | None = 0
        if start_s > SEEK_PREROLL_S:
            self._seek_before(start_s)
            position_s = None  # Unknown until the first frame is decoded.
        total_gap_s = 0.0
        for time_s, frame in self._merge_frames(self._decode_frames()):
            sample_rate = frame.sample_rate
            if position_s is None:
                position_s = min(time_s, start_s)
            gap_s = time_s - position_s
            gap_samples = round(gap_s * sample_rate) if MIN_GAP_S < gap_s < MAX_GAP_S else 0
            total_gap_s += gap_samples / sample_rate
            if total_gap_s > MAX_TOTAL_GAP_HOURS * 3600:
                raise InputError(f"its timestamp gaps total more than {MAX_TOTAL_GAP_HOURS} hours")
            silence = _generate_silence(gap_samples, frame.layout.nb_channels, sample_rate)
            for samples in chain(silence, [_extract_samples(frame)]):
                yield samples[:, max(0, round((start_s - position_s) * sample_rate)) :], sample_rate
                position_s += samples.shape[1] / sample_rate

    def _seek_before(self, start_s: float) -> None:
        timestamp = round((self._origin_s + start_s - SEEK_PREROLL_S) * av.time_base)
        try:
            self._container.seek(timestamp)
        except av.FFmpegError as error:
            raise InputError(f"cannot seek to {start_s:g} s") from error

    def _merge_frames(self, frames: Iterator[av.AudioFrame]) -> Iterator[tuple[float, av.AudioFrame]]:
        """Yield (start time, merged frame) for runs of contiguous frames, to cut the per-frame overhead."""
        fifo, block_format, block_length = av.AudioFifo(), None, 0
        block_start_s = expected_time_s = 0.0
        try:
            for frame in frames:
                time_s = expected_time_s if frame.time is None else frame.time - self._origin_s
                frame_format = (frame.sample_rate, frame.format.name, frame.layout.name)
                if (
                    frame_format != block_format
                    or time_s - expected_time_s > MIN_GAP_S
                    or time_s - block_start_s > MAX_BLOCK_S
                    or fifo.samples > block_length
                ):
                    if merged_frame := fifo.read():
                        yield block_start_s, merged_frame
                    fifo, block_format, block_start_s = av.AudioFifo(), frame_format, time_s
                    _validate_frame_format(frame)
                    block_length = compute_block_length(frame.layout.nb_channels, frame.sample_rate)
                expected_time_s = time_s + frame.samples / frame.sample_rate
                frame.pts = None
                fifo.write(frame)
        except InputError:
            if merged_frame := fifo.read():
                yield block_start_s, merged_frame
            raise
        if merged_frame := fifo.read():
            yield block_start_s, merged_frame

    def _decode_frames(self) -> Iterator[av.AudioFrame]:
        """Yield every decodable frame, and only then raise an error if too much audio was lost."""
        detector = self._corruption_detector
        try:
            for packet in self._container.demux(self._stream):
                try:
                    frames = packet.decode()
                except av.FFmpegError:
                    detector.record_failed_packet(packet)
                else:
                    detector.record_decoded_packet(packet, frames)
                    yield from frames
        except av.FFmpegError as error:
            raise InputError(f"corrupt after {detector.decoded_s:.1f} s: {error.strerror}") from error
        detector.raise_if_corrupt()


def _validate_frame_format(frame: av.AudioFrame) -> None:
    if frame.layout.nb_channels > MAX_CHANNELS:
        raise InputError(f"has {frame.layout.nb_channels} channels; at most {MAX_CHANNELS} are supported")
    if frame.format.bits > 32 and not frame.format.name.startswith("dbl"):
        raise InputError("64-bit integer samples are not supported; convert the file to 32 bits or fewer")
    try:
        validate_sample_rate(frame.sample_rate)
    except UsageError as error:
        raise InputError(str(error)) from error


def _generate_silence(sample_count: int, channel_count: int, sample_rate: int) -> Iterator[NDArray[Any]]:
    block_length = compute_block_length(channel_count, sample_rate)
    for offset in range(0, sample_count, block_length):
        yield np.zeros((channel_count, min(block_length, sample_count - offset)), np.float32)


def _extract_samples(frame: av.AudioFrame) -> NDArray[Any]:
    samples = frame.to_ndarray()
    return samples if frame.format.is_planar else samples.reshape(-1, frame.layout.nb_channels).T
