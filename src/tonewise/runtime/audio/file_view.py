"""The file object that FFmpeg reads: byte ranges of a file, with its own offset and with cancellation."""

import os
import threading
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import BinaryIO

type Part = bytes | range  # Literal bytes, or a range of offsets in the file.


class FileView:
    """Several views can read one file alternately. Once `cancelled` is set, all report the end of the file.

    It has no name, so FFmpeg detects the format from the content. A suffix can be wrong.
    """

    def __init__(
        self, file: BinaryIO, cancelled: threading.Event, parts: Sequence[Part] | None = None
    ) -> None:
        if parts is None:
            file.seek(0, os.SEEK_END)
            parts = [range(file.tell())]
        self._file, self._cancelled, self._parts = file, cancelled, parts
        self._part_offsets = [0, *accumulate(map(len, parts))]
        self._offset, self.size = 0, self._part_offsets[-1]

    def create_view(self, parts: Sequence[Part] | None = None) -> "FileView":
        """Return another view of the underlying file: of `parts`, or else of the same content."""
        return FileView(self._file, self._cancelled, self._parts if parts is None else parts)

    def read(self, size: int) -> bytes:
        data = b""
        while len(data) < size and (chunk := self._read_from_part(size - len(data))):
            data += chunk
            self._offset += len(chunk)
        return data

    def read_at(self, offset: int, size: int) -> bytes:
        self._offset = offset
        return self.read(size)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """Return -1 for a corrupt header's invalid offset, as FFmpeg expects, instead of raising."""
        offset += {os.SEEK_CUR: self._offset, os.SEEK_END: self.size}.get(whence, 0)
        if not 0 <= offset < 1 << 63:
            return -1
        self._offset = offset
        return offset

    def tell(self) -> int:
        return self._offset

    def _read_from_part(self, size: int) -> bytes:
        if self._offset >= self.size or self._cancelled.is_set():
            return b""
        part_index = bisect_right(self._part_offsets, self._offset) - 1
        start = self._offset - self._part_offsets[part_index]
        part = self._parts[part_index][start : start + size]
        if isinstance(part, bytes):
            return part
        self._file.seek(part.start)
        return self._file.read(len(part))
