"""Loading test clips, and encoding audio in various containers."""

import csv
import io
import struct

import av
import numpy as np

from tonewise.runtime.audio.recording import read_audio

SAMPLE_RATE = 16_000


def read_manifest(directory, **column_values):
    with (directory / "manifest.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if column_values.items() <= row.items()]
    return [row | {"path": directory / row["path"]} for row in rows]


def read_emodb_clip(data, name):
    return read_audio(data / "emodb" / "wav" / f"{name}.flac")


def make_silence(duration_s):
    return np.zeros(round(duration_s * SAMPLE_RATE), np.float32)


def encode_audio(
    samples,
    container="wav",
    codec="pcm_s16le",
    sample_rate=SAMPLE_RATE,
    layout="mono",
    *,
    video=False,
    **options,
):
    """Return the bytes of a file. `samples` is at 16 kHz: mono, or (samples, channels)."""
    file, channels = io.BytesIO(), av.AudioLayout(layout).nb_channels
    samples = np.broadcast_to(samples.reshape(len(samples), -1), (len(samples), channels))
    with av.open(file, "w", format=container, options=options) as output:
        video_stream = output.add_stream("mpeg4", rate=1, width=16, height=16) if video else None
        audio_stream = output.add_stream(codec, rate=sample_rate, layout=layout)
        if codec == "libmp3lame" and channels == 2:  # At the usual 128 kbit/s, PyAV 19.2 fails to flush.
            audio_stream.codec_context.bit_rate = 96_000
        if video_stream:
            output.mux(video_stream.encode(av.VideoFrame(16, 16, "yuv420p")) + video_stream.encode(None))
        for start in range(0, len(samples), 4000):
            chunk = np.ascontiguousarray(samples[start : start + 4000], np.float32)
            frame = av.AudioFrame.from_ndarray(chunk.reshape(1, -1), "flt", layout)
            frame.sample_rate, frame.pts = SAMPLE_RATE, start
            output.mux(audio_stream.encode(frame))
        output.mux(audio_stream.encode(None))
    return file.getvalue()


def insert_timestamp_gaps(data, gap_s, packet_interval):
    """Remux to Matroska, advancing the timestamps by `gap_s` per `packet_interval` packets."""
    file = io.BytesIO()
    with av.open(io.BytesIO(data)) as source, av.open(file, "w", format="matroska") as output:
        audio_stream = output.add_stream_from_template(source.streams.audio[0])
        for packet_index, packet in enumerate(packet for packet in source.demux() if packet.size):
            packet.pts = packet.dts = packet.pts + round(
                packet_index // packet_interval * gap_s / packet.time_base
            )
            packet.stream = audio_stream
            output.mux(packet)
    return file.getvalue()


def make_wav_header(channels, sample_rate):
    format_chunk = struct.pack(
        "<IHHIIHH", 16, 1, channels, sample_rate, 2 * sample_rate % 2**32, 2 * channels % 2**16, 16
    )
    return b"RIFF\xff\xff\xff\xffWAVEfmt " + format_chunk + b"data\xff\xff\xff\xff"


def make_id3_tag(png):
    """Return an ID3v2.3 tag with cover art."""
    body = b"\0image/png\0\3\0" + png
    frame = b"APIC" + struct.pack(">IH", len(body), 0) + body
    return b"ID3\3\0\0" + bytes(len(frame) >> shift & 127 for shift in (21, 14, 7, 0)) + frame
