"""Choosing among a container's audio streams, and aligning several of them as channels."""

from collections.abc import Iterator, Sequence

import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from tonewise.runtime.audio.waveform import EMPTY_WAVEFORM, Samples
from tonewise.runtime.errors import InputError

MAX_COMBINED_STREAMS = 32  # Each needs its own demuxer.


def select_streams(container: InputContainer, audio_stream: int | None, *, split_channels: bool) -> list[int]:
    """Return the indices, among the audio streams, of those to decode."""
    streams = container.streams.audio
    if not streams:
        raise InputError("has no audio stream")
    if audio_stream is not None:
        if audio_stream >= len(streams):
            allowed = f"from 0 to {len(streams) - 1}" if len(streams) > 1 else "0"
            raise InputError(f"has no audio stream {audio_stream}; the index must be {allowed}")
        indices = [audio_stream]
    elif split_channels or _has_stream_per_channel(container):
        indices = list(range(len(streams)))
    else:
        indices = [max(range(len(streams)), key=lambda i: Disposition.default in streams[i].disposition)]
    if len(indices) > MAX_COMBINED_STREAMS:
        raise InputError(
            f"has {len(indices)} audio streams, and at most {MAX_COMBINED_STREAMS} can be read together; "
            "select one with --audio-stream"
        )
    for index in indices:
        if streams[index].codec_context is None:
            raise InputError(
                f"the codec of audio stream {index} is not supported; select another with --audio-stream"
                if len(streams) > 1
                else "its audio codec is not supported"
            )
    return indices


def _has_stream_per_channel(container: InputContainer) -> bool:
    """Cameras store each channel as a mono MXF track, and flag none as the default."""
    return container.format.name == "mxf" and all(
        stream.codec_context and stream.codec_context.channels == 1 for stream in container.streams.audio
    )


def stack_streams(streams: Sequence[Iterator[Samples]]) -> Iterator[Samples]:
    """Combine blocks of shape (1, samples) to (streams, samples). Streams that end early are zero-padded."""
    buffers = [EMPTY_WAVEFORM] * len(streams)
    while True:
        for index, blocks in enumerate(streams):
            if not len(buffers[index]):
                buffers[index] = next((block[0] for block in blocks if block.size), EMPTY_WAVEFORM)
        if not (length := min(filter(None, map(len, buffers)), default=0)):
            return
        yield np.stack(
            [buffer[:length] if len(buffer) else np.zeros(length, np.float32) for buffer in buffers]
        )
        buffers = [buffer[length:] for buffer in buffers]
