"""Opening untrusted files with FFmpeg, which by default follows playlists and trusts header sizes."""

import re
import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import BinaryIO, cast

import av
from av.container import InputContainer

from tonewise.runtime.audio.file_view import FileView
from tonewise.runtime.audio.headerless import FileEncoding, HeaderlessFormat
from tonewise.runtime.audio.wav import WavLayout, build_wav_header, read_wav_layout
from tonewise.runtime.errors import InputError

# Self-contained formats only. Playlists and other formats that reference external media are excluded.
_FORMAT_ALLOWLIST = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,eac3,flac,flv,matroska,mov,mp3,mpeg,mpegts,mxf,nistsphere,ogg,w64,"
    "wav,wv"
)
# A file that starts with one of these has a header, whatever its suffix or the caller says.
_SIGNATURE_PATTERN = re.compile(
    rb"RIF[FX]|RF64|BW64|riff\x2e|OggS|fLaC|\x1aE\xdf\xa3|ID3[\x02-\x04]|FORM|\.snd|caff|#!AMR|NIST_1A"
    rb"|FLV\x01|wvpk|0&\xb2u|\x06\x0e\x2b\x34|....ftyp",
    re.DOTALL,
)
_DEMUXERS_BY_ENCODING = {
    FileEncoding.PCM16: "s16le",
    FileEncoding.FLOAT32: "f32le",
}  # Others keep their name.
_SUPPORTED_OPTIONS = {"g722": [], "gsm": ["sample_rate"]}  # PyAV warns about the others.
# By WAV format tag and bytes per sample. FFmpeg would decode RIFX samples as little-endian.
_BIG_ENDIAN_DEMUXERS = {
    (1, 1): "u8",
    (1, 2): "s16be",
    (1, 3): "s24be",
    (1, 4): "s32be",
    (3, 4): "f32be",
    (3, 8): "f64be",
    (6, 1): "alaw",
    (7, 1): "mulaw",
}
_WAV_EXTENSIBLE_TAG, _WAV_OKI_ADPCM_TAG = 0xFFFE, 0x0010
_TEXT_PATTERN = re.compile(rb"(\xef\xbb\xbf)?[ -~]{4}[\s -\xff]*")
_MP4_INITIAL_BOX_TYPES = (b"ftyp", b"moov", b"mdat", b"free", b"wide")
_MP4_SAMPLE_TABLE_PATH = (b"moov", b"trak", b"mdia", b"minf", b"stbl")
_MP4_MAX_SCANNED_BOXES = 100  # Per level. The index is among the first few.
# Over a day of AAC. A truncated file of any size may declare this many packets.
_MP4_PACKET_ALLOWANCE = 5_000_000


@dataclass(frozen=True)
class MediaFile:
    """A file, and how FFmpeg must read it. Any number of its containers can be open at once."""

    view: FileView
    demuxer_name: str | None = None  # None: detect it.
    options: Mapping[str, str] = field(default_factory=dict)

    def open_container(self) -> InputContainer:
        options = {
            "format_whitelist": self.demuxer_name or _FORMAT_ALLOWLIST,
            "protocol_whitelist": "none",
            "codec_whitelist": _build_codec_allowlist(),
            **self.options,
        }
        file = cast(BinaryIO, self.view.create_view())
        try:
            return av.open(file, "r", format=self.demuxer_name, container_options=options)
        except av.FFmpegError as error:
            header = self.view.read_at(0, 64)
            if header[4:8] in _MP4_INITIAL_BOX_TYPES:
                raise InputError("truncated or corrupt: the MP4 index cannot be read") from error
            if _TEXT_PATTERN.fullmatch(header):
                raise InputError(
                    "text, not audio; if it is a playlist, pass the files that it lists"
                ) from error
            hint = "" if _SIGNATURE_PATTERN.match(header) else "; if it has no header, specify its encoding"
            raise InputError(f"not audio in a supported format, or its header is corrupt{hint}") from error


def inspect_file(file: FileView, headerless_format: HeaderlessFormat | None) -> MediaFile:
    """Decide how to read `file`. `headerless_format` applies unless it has a container's signature."""
    if not file.size:
        raise InputError("the file is empty")
    header = file.read_at(0, 16)
    if headerless_format and not _SIGNATURE_PATTERN.match(header):
        return _describe_headerless_file(file, headerless_format)
    if layout := read_wav_layout(file, compute_id3_tag_size(header)):
        if layout.byte_order == "big":
            return _describe_big_endian_wav(file, layout)
        return _describe_wav(file, layout.format_chunk, layout.sample_ranges)
    if header[4:8] in _MP4_INITIAL_BOX_TYPES:
        _validate_mp4_index(file, file.size)
    return MediaFile(file)


def compute_id3_tag_size(header: bytes) -> int:
    """Return the size of the ID3v2 tag that `header` starts, or 0."""
    if not header.startswith(b"ID3"):
        return 0
    return 10 + sum(byte << 7 * index for index, byte in enumerate(reversed(header[6:10])))


def _describe_wav(file: FileView, format_chunk: bytes, sample_ranges: list[range]) -> MediaFile:
    header = build_wav_header(format_chunk, sum(map(len, sample_ranges)))
    # Probing the PCM data for an embedded codec would take 2 ms per file.
    return MediaFile(file.create_view([header, *sample_ranges]), "wav", {"max_probe_packets": "1"})


def _describe_big_endian_wav(file: FileView, layout: WavLayout) -> MediaFile:
    fields = struct.unpack(">HHI6xH8xHH", layout.format_chunk[:28].ljust(28, b"\0"))
    tag, channel_count, sample_rate, bit_depth, *subformat_words = fields
    if tag == _WAV_EXTENSIBLE_TAG:  # Writers store the subformat's tag in either 16 or 32 bits.
        tag = max(subformat_words)
    if not (demuxer_name := _BIG_ENDIAN_DEMUXERS.get((tag, (bit_depth + 7) // 8))):
        raise InputError(
            f"big-endian WAV must be PCM, float, A-law or mu-law, got format tag {tag} with {bit_depth} bits"
        )
    return _describe_samples(file.create_view(layout.sample_ranges), demuxer_name, sample_rate, channel_count)


def _describe_headerless_file(file: FileView, headerless_format: HeaderlessFormat) -> MediaFile:
    encoding, sample_rate, channel_count = headerless_format
    if encoding is FileEncoding.VOX:  # FFmpeg has its decoder, but no demuxer.
        format_chunk = struct.pack("<HHIIHH", _WAV_OKI_ADPCM_TAG, 1, sample_rate, sample_rate // 2, 1, 4)
        return _describe_wav(file, format_chunk, [range(file.size)])
    return _describe_samples(
        file, _DEMUXERS_BY_ENCODING.get(encoding, encoding.value), sample_rate, channel_count
    )


def _describe_samples(file: FileView, demuxer_name: str, sample_rate: int, channel_count: int) -> MediaFile:
    options = {"sample_rate": str(sample_rate), "ch_layout": f"{channel_count}C"}
    supported_names = _SUPPORTED_OPTIONS.get(demuxer_name, options)
    return MediaFile(file, demuxer_name, {name: options[name] for name in supported_names})


@cache
def _build_codec_allowlist() -> str:
    """List the audio decoders. Otherwise opening a file decodes its cover art, which can take a gigabyte."""
    codecs = []
    for name in av.codecs_available:
        with suppress(ValueError):  # The codec has no decoder.
            codecs.append(av.Codec(name))
    return ",".join(codec.name for codec in codecs if codec.type == "audio")


def _validate_mp4_index(file: FileView, file_size: int) -> None:
    """FFmpeg allocates a table for all declared packets before it checks that they exist."""
    for packet_count in _read_mp4_packet_counts(file, 0, file_size):
        if packet_count > max(file_size, _MP4_PACKET_ALLOWANCE):
            raise InputError(f"corrupt header: it declares {packet_count} packets in {file_size} bytes")


def _read_mp4_packet_counts(file: FileView, offset: int, end_offset: int, depth: int = 0) -> Iterator[int]:
    """Yield the packet count that each track's `stsz` box declares."""
    for _ in range(_MP4_MAX_SCANNED_BOXES):
        box_header = file.read_at(offset, 20)
        box_size, box_type = int.from_bytes(box_header[:4]), box_header[4:8]
        box_size = {0: end_offset - offset, 1: int.from_bytes(box_header[8:16])}.get(box_size, box_size)
        if box_type == b"stsz":
            yield int.from_bytes(box_header[16:])
        elif (box_type,) == _MP4_SAMPLE_TABLE_PATH[depth : depth + 1]:
            yield from _read_mp4_packet_counts(
                file, offset + 8, min(offset + box_size, end_offset), depth + 1
            )
        offset += box_size
        if box_size < 8 or offset >= end_offset:
            return
