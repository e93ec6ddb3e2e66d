"""Builders for WAV files with arbitrary headers, and for containers with several streams."""

import io
import struct

import av
import numpy as np


def make_chunk(chunk_id, body, size=None, order="<"):
    return (
        chunk_id + struct.pack(f"{order}I", len(body) if size is None else size) + body + bytes(len(body) % 2)
    )


def make_wav(data, *, size=None, tag=1, bit_depth=16, channel_count=1, order="<", extension=b""):
    """Return a 16 kHz WAV file whose header declares `size` bytes of samples."""
    frame_bytes = channel_count * bit_depth // 8
    fields = struct.pack(
        f"{order}HHIIHH", tag, channel_count, 16000, 16000 * frame_bytes, frame_bytes, bit_depth
    )
    header = b"WAVE" + make_chunk(b"fmt ", fields + extension, order=order)
    size = len(data) if size is None else size
    body = header + make_chunk(b"data", data, size, order)
    return make_chunk(b"RIFF" if order == "<" else b"RIFX", body, (len(header) + 8 + size) % 2**32, order)


def encode_streams(
    waveforms,
    container="matroska",
    codec="flac",
    *,
    default_index=None,
    starts_s=(),
    video_codec=None,
    sample_rate=16000,
):
    """Return a file with an audio stream per 16 kHz waveform, starting at its entry of `starts_s`."""
    file, packets = io.BytesIO(), []
    with av.open(file, "w", format=container) as output:
        video = video_codec and output.add_stream(video_codec, rate=25, width=64, height=64)
        streams = [output.add_stream(codec, rate=sample_rate, layout="mono") for _ in waveforms]
        for index, stream in enumerate(streams):
            stream.disposition = av.stream.Disposition(index == default_index)
        output.start_encoding()
        for stream, waveform, start_s in zip(streams, waveforms, starts_s or [0] * len(streams), strict=True):
            for offset in range(0, len(waveform), 640):
                chunk = np.ascontiguousarray(waveform[None, offset : offset + 640], np.float32)
                frame = av.AudioFrame.from_ndarray(chunk, "flt", "mono")
                frame.sample_rate, frame.pts = 16000, round(start_s * 16000) + offset
                packets += stream.encode(frame)
            packets += stream.encode(None)
        if video:
            frame = av.VideoFrame.from_ndarray(np.zeros((96, 64), np.uint8), "yuv420p")
            for frame.pts in range(round(25 * (max(starts_s, default=0) + len(waveforms[0]) / 16000))):
                packets += video.encode(frame)
            packets += video.encode(None)
        output.mux(sorted((p for p in packets if p.size), key=lambda packet: packet.dts * packet.time_base))
    return file.getvalue()
