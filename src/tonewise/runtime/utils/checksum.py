"""Checksums that detect corrupt cache files. XXH3 is four times as fast as CRC-32 or SHA-256."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from xxhash import xxh3_64

from tonewise.runtime.utils.files import write_atomically

CHECKSUM_LENGTH = 16  # Hexadecimal digits.
_CHUNK_BYTES = 1 << 18


def compute_checksum(path: Path, byte_count: int | None = None) -> str:
    """Hash the first `byte_count` bytes of the file; by default, all of it."""
    hasher = xxh3_64()
    with path.open("rb", buffering=0) as file:
        remaining_bytes = os.fstat(file.fileno()).st_size if byte_count is None else byte_count
        while chunk := file.read(min(remaining_bytes, _CHUNK_BYTES)):
            hasher.update(chunk)
            remaining_bytes -= len(chunk)
    return hasher.hexdigest()


@contextmanager
def write_with_checksum(path: Path) -> Iterator[Path]:
    """Like `write_atomically`, and append the content's checksum. ZIP readers ignore this trailer."""
    with write_atomically(path) as temporary_path:
        yield temporary_path
        checksum = compute_checksum(temporary_path)
        with temporary_path.open("ab") as file:
            file.write(checksum.encode())


def has_valid_checksum(path: Path) -> bool:
    """Return whether `path` is readable, and unchanged since `write_with_checksum` wrote it."""
    try:
        with path.open("rb") as file:
            content_bytes = file.seek(-CHECKSUM_LENGTH, os.SEEK_END)
            return file.read() == compute_checksum(path, content_bytes).encode()
    except OSError:
        return False


def read_verified_bytes(path: Path) -> bytes | None:
    """Return the content without its checksum, or None if the file is missing or corrupt."""
    return path.read_bytes()[:-CHECKSUM_LENGTH] if has_valid_checksum(path) else None
