"""Locating the samples of a WAV file.

FFmpeg trusts the declared size, which is too small after a recorder's crash and wraps at 4 GB. It also parses
trailing zeros as chunks, 8 bytes at a time. It is therefore given only the samples, under a new header.
"""

import re
import struct
from itertools import islice
from typing import Literal, NamedTuple

from tonewise.runtime.audio.file_view import FileView
from tonewise.runtime.errors import InputError

type ByteOrder = Literal["little", "big"]

_SIGNATURE_PATTERN = re.compile(rb"(RIFF|RIFX|RF64|BW64)....WAVE", re.DOTALL)
_CHUNK_ID_PATTERN = re.compile(rb"[ -~]{4}")
_METADATA_PATTERN = re.compile(
    rb"LIST|list|id3 |ID3[ \x02-\x04]|APETAGEX|cue |bext|iXML|axml|_PMX|smpl|inst|acid|cart|fact|PEAK|JUNK"
    rb"|junk|PAD |FLLR|DISP|fmt "
)
_ID3V1_BYTES = 128
_MAX_CHUNKS = 1000
_MAX_FORMAT_BYTES = 18 + 0xFFFF
_MAX_METADATA_BYTES = 8 << 20  # How far from the end to search for metadata, which may include cover art.
_MAX_CONCATENATED_FILES = 100_000
_MIN_UNDECLARED_BYTES = 512  # Fewer bytes after the declared end are padding.
_SCAN_BYTES = 1 << 20


class WavLayout(NamedTuple):
    byte_order: ByteOrder
    format_chunk: bytes
    sample_ranges: list[range]  # One for each concatenated file.


def read_wav_layout(file: FileView, offset: int) -> WavLayout | None:
    """Return the layout of the WAV file that starts at `offset`, or None if there is another format."""
    layout = None
    for _ in range(_MAX_CONCATENATED_FILES):
        if not _SIGNATURE_PATTERN.match(file.read_at(offset, 12)):
            return layout
        parser = _WavParser(file, offset)
        format_chunk, sample_range = parser.parse_chunks()
        layout = layout or WavLayout(parser.byte_order, format_chunk, [])
        if format_chunk[:16] != layout.format_chunk[:16]:
            raise InputError(f"a WAV file with another sample format is appended at byte {offset}; split it")
        layout.sample_ranges.append(sample_range)
        offset = parser.skip_chunks(sample_range.stop)
    raise InputError(f"is a concatenation of {_MAX_CONCATENATED_FILES:,} WAV files or more; split it")


def build_wav_header(format_chunk: bytes, data_size: int) -> bytes:
    """Return an RF64 header, whose sizes have 64 bits."""
    format_chunk += bytes(len(format_chunk) % 2)
    riff_size = 56 + len(format_chunk) + data_size
    return (
        struct.pack("<4si8sIQQQI", b"RF64", -1, b"WAVEds64", 28, riff_size, data_size, 0, 0)
        + struct.pack("<4sI", b"fmt ", len(format_chunk))
        + format_chunk
        + struct.pack("<4si", b"data", -1)
    )


class _WavParser:
    def __init__(self, file: FileView, offset: int) -> None:
        self._file, self._start_offset = file, offset
        self.byte_order: ByteOrder = "big" if file.read_at(offset, 4) == b"RIFX" else "little"

    def parse_chunks(self) -> tuple[bytes, range]:
        """Return the content of the format chunk, and the offsets of the samples."""
        offset, format_chunk, sample_range, rf64_size = self._start_offset + 12, b"", None, None
        for _ in range(_MAX_CHUNKS):
            chunk_id, size = self._read_chunk_header(offset)
            offset += 8
            if offset > self._file.size:
                break
            if chunk_id == b"ds64":
                rf64_size = int.from_bytes(self._file.read_at(offset + 8, 8), "little")
            elif chunk_id == b"fmt " and not format_chunk:
                format_chunk = self._file.read_at(offset, min(size, _MAX_FORMAT_BYTES))
            elif chunk_id == b"data" and sample_range is None:
                sample_range = range(offset, self._find_data_end(offset, rf64_size or size))
                size = len(sample_range)
            if format_chunk and sample_range is not None:
                return format_chunk, sample_range
            offset += size + size % 2
        raise InputError(f"its WAV header is corrupt: it has no {'data' if format_chunk else 'format'} chunk")

    def skip_chunks(self, offset: int) -> int:
        """Return the offset after the consecutive metadata chunks and ID3v1 tag at `offset`."""
        for _ in range(_MAX_CHUNKS):
            if offset % 2 and self._file.read_at(offset, 1) == b"\0":  # Some writers omit this pad byte.
                offset += 1
            chunk_id, size = self._read_chunk_header(offset)
            if chunk_id.startswith(b"TAG") and offset + _ID3V1_BYTES == self._file.size:
                return self._file.size
            if (
                not _CHUNK_ID_PATTERN.match(chunk_id)
                or offset + 8 + size > self._file.size
                or _SIGNATURE_PATTERN.match(self._file.read_at(offset, 12))
            ):
                break
            offset += 8 + size
        return offset

    def _read_chunk_header(self, offset: int) -> tuple[bytes, int]:
        header = self._file.read_at(offset, 8)
        return header[:4], int.from_bytes(header[4:], self.byte_order)

    def _find_data_end(self, data_offset: int, declared_size: int) -> int:
        file_size = self._file.size
        declared_end = data_offset + declared_size
        if declared_end == file_size or (declared_end < file_size and self._is_data_boundary(declared_end)):
            return declared_end
        content_end = self._find_content_end(data_offset)
        for end in range(declared_end, file_size + 1, 1 << 32):  # The size is stored modulo 2**32.
            if end > data_offset and (
                self.skip_chunks(end) + _MIN_UNDECLARED_BYTES > content_end or self._is_data_boundary(end)
            ):
                return end
        return self._find_trailing_metadata(data_offset, content_end)

    def _is_data_boundary(self, offset: int) -> bool:
        """Whether known metadata or another WAV file starts at `offset`, or after a pad byte."""
        header = self._file.read_at(offset, 13).removeprefix(b"\0")
        return bool(_METADATA_PATTERN.match(header) or _SIGNATURE_PATTERN.match(header))

    def _find_content_end(self, min_offset: int) -> int:
        """Return where the file's trailing run of 0x00, or of 0xFF as in erased flash memory, starts."""
        fill_byte = b"\xff" if self._file.read_at(self._file.size - 1, 1) == b"\xff" else b"\0"
        for end in range(self._file.size, min_offset, -_SCAN_BYTES):
            start = max(min_offset, end - _SCAN_BYTES)
            block = self._file.read_at(start, end - start)
            if block != fill_byte * len(block):
                return start + len(block.rstrip(fill_byte))
        return min_offset

    def _find_trailing_metadata(self, data_offset: int, content_end: int) -> int:
        """Return the first offset from which chunks extend to `content_end`, or else the file size."""
        start = max(data_offset, content_end - _MAX_METADATA_BYTES)
        tail = self._file.read_at(start, content_end - start)
        offsets = [start + match.start() for match in islice(_METADATA_PATTERN.finditer(tail), _MAX_CHUNKS)]
        for offset in [*offsets, max(data_offset, self._file.size - _ID3V1_BYTES)]:
            if offset < content_end <= self.skip_chunks(offset):
                return offset
        return self._file.size
