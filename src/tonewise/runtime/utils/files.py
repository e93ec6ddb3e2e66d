"""Text decoding, atomic writes and the cache directory."""

import io
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from tonewise.runtime.errors import InputError

_TEXT_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]


def decode_text(content: bytes) -> str:
    """Decode UTF-8, UTF-16 or Windows-1252, with universal newlines and without a byte order mark."""
    import chardet

    # The padding keeps a final Windows-1252 "é" from being detected as a truncated UTF-8 sequence.
    padded = content + b"\n\n"
    encoding = chardet.detect(padded, max_bytes=len(padded), include_encodings=_TEXT_ENCODINGS)["encoding"]
    try:
        return io.TextIOWrapper(io.BytesIO(content), encoding or "utf-8").read()
    except UnicodeError as error:
        raise InputError("not text in UTF-8, UTF-16 or Windows-1252; save it with UTF-8 encoding") from error


def read_text(path: Path) -> str:
    try:
        return decode_text(path.read_bytes())
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


@contextmanager
def add_filename_to_errors(name: Path | str, *, temporary_path: Path | None = None) -> Iterator[None]:
    """Set `name` as the filename of an OSError that has none (a failed write) or has `temporary_path`."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary_path)):
            error.filename = str(name)
        raise


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` only if the block succeeds."""
    if path.exists() and not path.is_file():  # A device or a pipe, such as /dev/stdout.
        with add_filename_to_errors(path):
            yield path
        return
    real_path = path.resolve()
    temporary_path = real_path.with_name(f".{os.urandom(8).hex()}.draft{real_path.suffix}")
    with add_filename_to_errors(path, temporary_path=temporary_path):
        try:
            temporary_path.touch()
            if real_path.exists():
                shutil.copymode(real_path, temporary_path)
            yield temporary_path
            temporary_path.replace(real_path)
        finally:
            temporary_path.unlink(missing_ok=True)


def get_cache_directory() -> Path:
    return Path(os.environ.get("TONEWISE_CACHE") or platformdirs.user_cache_dir("tonewise")).expanduser()
