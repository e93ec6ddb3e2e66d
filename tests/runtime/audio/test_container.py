"""Files that reference external media, or whose headers declare excessive sizes."""

import socket
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest

from tests.support.audio import (
    SAMPLE_RATE,
    encode_audio,
    insert_timestamp_gaps,
    make_id3_tag,
    make_wav_header,
)
from tonewise import InputError
from tonewise.runtime.audio.recording import read_audio

NOISE = np.random.default_rng(0).normal(0, 0.1, SAMPLE_RATE).astype(np.float32)
PLAYLISTS = {
    "m3u": "{}\n",
    "m3u8": "#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:9,\n{}\n#EXT-X-ENDLIST\n",
    "ffconcat": "ffconcat version 1.0\nfile '{}'\n",
    "pls": "[playlist]\nFile1={}\nNumberOfEntries=1\n",
    "asx": '<asx version="3.0"><entry><ref href="{}"/></entry></asx>',
    "mpd": '<MPD profiles="urn:mpeg:dash:profile:isoff-on-demand:2011"><BaseURL>{}</BaseURL></MPD>',
    "cue": 'FILE "{}" WAVE\n  TRACK 01 AUDIO\n',
}


@pytest.fixture
def loopback_url():
    """The URL of a loopback server, which must receive no connection during the test."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"http://127.0.0.1:{server.getsockname()[1]}/other.mp3"
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("suffix", PLAYLISTS)
def test_does_not_follow_playlist(tmp_path, monkeypatch, loopback_url, suffix):
    monkeypatch.chdir(tmp_path)
    (other_path := tmp_path / "other.mp3").write_bytes(encode_audio(NOISE, "mp3", "libmp3lame"))
    for target in (other_path.name, other_path, loopback_url):
        (path := tmp_path / f"list.{suffix}").write_text(PLAYLISTS[suffix].format(target))
        for source in (path, path.read_bytes()):
            with pytest.raises(InputError) as raised:
                read_audio(source)
            # The path contains the name of this test, so it is excluded from the match.
            assert (
                str(raised.value).removeprefix(f"{path}: ").startswith("text, not audio; if it is a playlist")
            )


def test_does_not_fetch_url(loopback_url):
    with pytest.raises(InputError, match="download"):
        read_audio(loopback_url)


def patch_bytes(data, marker, offset, value):
    byte_offset = data.rindex(marker) + offset
    return data[:byte_offset] + value + data[byte_offset + len(value) :]


def test_does_not_follow_quicktime_reference(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.mov").write_bytes(movie := encode_audio(NOISE, "mov"))
    # A Macintosh alias: one directory up and one down, then the path.
    alias = bytes(134) + b"\0\1\0\1" + bytes(16) + b"\0\2\0\x0a/other.mov\xff\xff\0\0"
    entry, byte_offset = struct.pack(">I", 8 + len(alias)) + b"alis" + alias, movie.rindex(b"dref") + 12
    movie = movie[:byte_offset] + entry + movie[byte_offset + 12 :]
    for box_type in (b"moov", b"trak", b"mdia", b"minf", b"dinf", b"dref"):
        size = int.from_bytes(movie[movie.rindex(box_type) - 4 :][:4])
        movie = patch_bytes(movie, box_type, -4, struct.pack(">I", size + len(entry) - 12))
    with pytest.raises(InputError, match=r"no audio (stream|samples)"):
        read_audio(movie)


def make_oversized_png(side_pixels=16_000):
    def make_chunk(chunk_type, body):
        return (
            struct.pack(">I", len(body))
            + chunk_type
            + body
            + struct.pack(">I", zlib.crc32(chunk_type + body))
        )

    header = make_chunk(b"IHDR", struct.pack(">IIBBBBB", side_pixels, side_pixels, 8, 6, 0, 0, 0))
    return (
        b"\x89PNG\r\n\x1a\n"
        + header
        + make_chunk(b"IDAT", zlib.compress(bytes(99)))
        + make_chunk(b"IEND", b"")
    )


READER_SCRIPT = """
import pathlib, re, resource, sys
from tonewise import InputError
from tonewise.runtime.audio.recording import Recording

resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
for path in sys.argv[1:]:
    try:
        for block_index, _ in enumerate(Recording(path).read_blocks()):
            if "wide" in path and block_index == 3:
                break
        print("read")
    except InputError as error:
        print(error)
print(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_oversized_headers_use_bounded_memory(tmp_path):
    wav, mp3 = encode_audio(NOISE), encode_audio(NOISE, "mp3", "libmp3lame", id3v2_version="0")
    files = {
        "rate": (make_wav_header(1, 2_000_000_000) + bytes(4000), "sample_rate"),
        "channels": (make_wav_header(65_535, SAMPLE_RATE) + bytes(4000), "corrupt"),
        "format": (patch_bytes(wav, b"fmt ", 4, b"\xff\xff\xff\x7f"), "header is corrupt"),
        "tags": (patch_bytes(wav, b"LIST", 4, b"\xff\xff\xff\x7f"), "header is corrupt"),
        "id3": (b"ID3\3\0\0\x7f\x7f\x7f\x7f" + mp3, "header is corrupt"),
        "index": (
            patch_bytes(encode_audio(NOISE, "ipod", "aac"), b"stsz", 8, b"\0\0\1\0\4\0\0\0"),
            "corrupt header: it declares",
        ),
        "gaps": (
            insert_timestamp_gaps(encode_audio(NOISE, "ogg", "libopus"), 3500, packet_interval=1),
            "gaps total more than 6 hours",
        ),
        "wide gap": (
            insert_timestamp_gaps(make_wav_header(64, 768_000) + bytes(1_000_000), 600, packet_interval=1),
            "read",
        ),
        "cover": (make_id3_tag(make_oversized_png()) + mp3, "read"),
    }
    for name, (content, _) in files.items():
        (tmp_path / name).write_bytes(content)
    process = subprocess.run(
        [sys.executable, "-c", READER_SCRIPT, *files], cwd=tmp_path, capture_output=True, text=True
    )
    assert process.stderr == ""
    *lines, peak_kb = process.stdout.splitlines()
    for line, (_, expected) in zip(lines, files.values(), strict=True):
        assert expected in line
    assert int(peak_kb) < 300_000
