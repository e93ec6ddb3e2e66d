"""Reading audio from any source as a stream of 16 kHz blocks."""

import io
import os
import re
import shutil
import tempfile
import threading
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path, PurePath
from typing import Any, BinaryIO, TypedDict, Unpack, cast

import av
import numpy as np
from numpy.typing import ArrayLike

from tonewise.runtime.audio.container import inspect_file
from tonewise.runtime.audio.decoder import Block, Decoder, compute_block_length, find_origin
from tonewise.runtime.audio.discovery import CONTAINER_SUFFIXES
from tonewise.runtime.audio.downmix import Downmixer
from tonewise.runtime.audio.file_view import FileView
from tonewise.runtime.audio.headerless import resolve_headerless_format
from tonewise.runtime.audio.interruption import iterate_interruptibly
from tonewise.runtime.audio.resampler import Resampler
from tonewise.runtime.audio.streams import select_streams, stack_streams
from tonewise.runtime.audio.waveform import (
    EMPTY_WAVEFORM,
    SAMPLE_RATE,
    Samples,
    to_channels_first,
    to_float32,
    validate_sample_rate,
)
from tonewise.runtime.errors import InputError, UsageError

type AudioSource = str | os.PathLike[str] | bytes | BinaryIO | ArrayLike | Recording

MAX_IN_MEMORY_PIPE_BYTES = 32 << 20
# `encoding` does not apply to these, since some have no signature. Recorders do give raw data the other two.
_NEVER_HEADERLESS_SUFFIXES = CONTAINER_SUFFIXES - {".wav", ".snd"}


class FileOptions(TypedDict, total=False):
    """The keyword arguments that say how to read a file.

    Attributes:
        audio_stream: An index among its audio streams. Default: the stream that is flagged as default.
        encoding: If it has no header: mulaw, alaw, pcm16, float32, gsm, g722 or vox. Default: by suffix.
        channels: If it has no header, the number of interleaved channels. Default: 1.
    """

    audio_stream: int | None
    encoding: str | None
    channels: int | None


class DecodingOptions(FileOptions, total=False):
    sample_rate: int | None  # In Hz, for an array or a headerless file.


def validate_audio_stream(audio_stream: int | None) -> int | None:
    if audio_stream is not None and not (isinstance(audio_stream, int) and audio_stream >= 0):
        raise UsageError(f"audio_stream must be an integer of at least 0, got {audio_stream!r}")
    return audio_stream


class Recording:
    """A path, bytes, a binary file object, or an array with its sample rate. `read_blocks` opens it."""

    def __init__(
        self, audio: AudioSource, *, filename: str | None = None, **decoding: Unpack[DecodingOptions]
    ) -> None:
        """`filename` supplies the suffix of audio without a path. A Recording keeps its own options."""
        if isinstance(audio, Recording):
            vars(self).update(vars(audio))  # The copy shares `notices`.
            return
        if unknown_names := decoding.keys() - DecodingOptions.__optional_keys__:
            raise TypeError(f"got an unexpected keyword argument {min(unknown_names)!r}")
        self.name: str | None = os.fspath(audio) if isinstance(audio, str | os.PathLike) else None
        self.duration_s: float | None = None  # For a file, the header's value.
        self.notices: list[str] = []  # What the caller may not expect of the channels or streams.
        self.source: Any = io.BytesIO(audio) if isinstance(audio, bytes | bytearray | memoryview) else audio
        self._array_sample_rate: int | None = None
        if isinstance(audio, io.TextIOBase) or getattr(audio, "closed", False):
            state = "text-mode" if isinstance(audio, io.TextIOBase) else "closed"
            raise UsageError(f"audio must be a file that is open in binary mode, got a {state} file")
        self._audio_stream = validate_audio_stream(decoding.get("audio_stream"))
        sample_rate = decoding.get("sample_rate")
        suffix = PurePath(self.name or filename or str(getattr(audio, "name", ""))).suffix.lower()
        headerless_format = resolve_headerless_format(
            suffix, decoding.get("encoding"), sample_rate, decoding.get("channels")
        )
        self._headerless_format = None if suffix in _NEVER_HEADERLESS_SUFFIXES else headerless_format
        if self.name is None and not hasattr(self.source, "read"):
            self.source = to_channels_first(audio)
            self._array_sample_rate = validate_sample_rate(sample_rate)
            self.duration_s = self.source.shape[1] / self._array_sample_rate

    def read_blocks(self, *, split_channels: bool = False, start_s: float = 0) -> Iterator[Samples]:
        """Yield 16 kHz blocks of shape (channels, samples), downmixed to mono unless `split_channels`.

        With `split_channels`, a file with several audio streams has one channel for each.
        """
        try:
            with ExitStack() as stack:
                for block in self._open_blocks(stack, split_channels, start_s):
                    if split_channels and len(block) == 1:
                        self._add_notice("has one channel, so there is nothing to split")
                    yield block
        except (InputError, OSError) as error:
            reason = getattr(error, "strerror", None) or error
            if isinstance(error, OSError) and re.match(r"\w{2,}://", self.name or ""):
                reason = "URLs are not supported; download the file first"
            raise self.make_error(reason) from error

    def make_error(self, reason: object) -> InputError:
        return InputError(f"{self.name}: {reason}" if self.name else str(reason))

    def _add_notice(self, notice: str) -> None:
        if notice not in self.notices:
            self.notices.append(notice)

    def _open_blocks(self, stack: ExitStack, split_channels: bool, start_s: float) -> Iterator[Samples]:
        if sample_rate := self._array_sample_rate:
            block_length = compute_block_length(len(self.source), sample_rate)
            offsets = range(round(start_s * sample_rate), self.source.shape[1], block_length)
            blocks = ((self.source[:, offset : offset + block_length], sample_rate) for offset in offsets)
            return _resample_blocks(blocks, split_channels)
        file: Any = self.source
        if self.name is not None:
            file = stack.enter_context(Path(self.name).open("rb"))  # noqa: SIM115
        if not (hasattr(file, "seekable") and file.seekable()):  # An MP4's index may be at its end.
            file = stack.enter_context(spool_pipe(file))
        cancelled = threading.Event()
        decoded_blocks = self._decode_file(FileView(file, cancelled), split_channels, start_s)
        return iterate_interruptibly(decoded_blocks, cancelled)

    def _decode_file(
        self, file: FileView, split_channels: bool, start_s: float
    ) -> Generator[Samples, None, None]:
        media_file = inspect_file(file, self._headerless_format)
        with ExitStack() as stack:
            container = stack.enter_context(media_file.open_container())
            indices = select_streams(container, self._audio_stream, split_channels=split_channels)
            if self._audio_stream is None and (stream_count := len(container.streams.audio)) > len(indices):
                self._add_notice(
                    f"has {stream_count} audio streams, and only stream {indices[0]} was analyzed; "
                    "select one by its index, or split the channels to read all"
                )
            self.duration_s = container.duration / av.time_base if container.duration else None
            origin_s = find_origin(container, media_file)
            # A demuxer per stream keeps memory flat, however the streams are interleaved.
            containers = [container, *(stack.enter_context(media_file.open_container()) for _ in indices[1:])]
            streams = [
                Decoder(stream_container, media_file.view, index, origin_s).decode_blocks(start_s)
                for stream_container, index in zip(containers, indices, strict=True)
            ]
            if len(streams) == 1:
                yield from _resample_blocks(streams[0], split_channels)
            else:
                blocks = stack_streams([_resample_blocks(stream, split_channels=False) for stream in streams])
                yield from _resample_blocks(((block, SAMPLE_RATE) for block in blocks), split_channels)


def spool_pipe(pipe: BinaryIO) -> BinaryIO:
    """Copy `pipe` to a seekable file: in memory if it is small, otherwise on disk."""
    spool = cast(BinaryIO, tempfile.SpooledTemporaryFile(MAX_IN_MEMORY_PIPE_BYTES))  # noqa: SIM115
    shutil.copyfileobj(pipe, spool)
    return spool


def _resample_blocks(blocks: Iterator[Block], split_channels: bool) -> Iterator[Samples]:
    # The sample rate or the channel count can change within concatenated files.
    for (channel_count, sample_rate), group in groupby(blocks, lambda block: (len(block[0]), block[1])):
        resamplers = [Resampler(sample_rate) for _ in range(channel_count if split_channels else 1)]
        downmixer = Downmixer(sample_rate)
        for samples, _ in group:
            channels = to_float32(samples) if split_channels else downmixer.push(to_float32(samples))[None]
            yield np.stack(
                [resampler.push(channel) for resampler, channel in zip(resamplers, channels, strict=True)]
            )
        yield np.stack([resampler.finish() for resampler in resamplers])


def read_audio(
    audio: AudioSource,
    *,
    start: float | None = None,
    end: float | None = None,
    **decoding: Unpack[DecodingOptions],
) -> Samples:
    """Read `audio` as a 16 kHz mono waveform, optionally only from `start` to `end` seconds."""
    requested_length = None if end is None else round((end - (start or 0)) * SAMPLE_RATE)
    chunks, sample_count = [EMPTY_WAVEFORM], 0
    for (block,) in Recording(audio, **decoding).read_blocks(start_s=start or 0):
        chunks.append(block)
        sample_count += len(block)
        if requested_length is not None and sample_count >= requested_length:
            break
    return np.concatenate(chunks)[:requested_length]
