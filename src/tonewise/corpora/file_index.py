"""The files of a corpus: listing, resolving the paths in a manifest, and validation."""

import os
import re
import stat
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Self

from tonewise.corpora.utterance import Skipped
from tonewise.runtime.audio.discovery import AUDIO_SUFFIXES, walk_files
from tonewise.runtime.errors import InputError
from tonewise.runtime.utils.text import normalize_nfc

MAX_FILE_COUNT = 2_000_000
_MAX_PATH_DEPTH = 100
_BASE_SEARCH_PATH_COUNT = 1000
_LFS_POINTER_PREFIX = b"version https://git-lfs"
_LFS_POINTER_MAX_BYTES = 1024


@dataclass(frozen=True)
class FileIndex:
    """The sorted files below a directory, or the single file that was passed instead of a directory."""

    root: Path
    files: list[Path]
    is_directory: bool
    unreadable_paths: list[Skipped] = field(default_factory=list)
    _listing_cache: dict[Path, dict[str, list[str]]] = field(default_factory=dict)

    @classmethod
    def from_path(cls, path: Path) -> Self:
        if os.path.isfile(path):  # noqa: PTH113 (unlike Path.is_file, this never raises)
            return cls(path.parent.resolve(), [path.parent.resolve() / path.name], is_directory=False)
        if not os.path.isdir(path):  # noqa: PTH112
            raise InputError(f"{path}: no such file or directory")
        index = cls(path.resolve(), [], is_directory=True)
        files = walk_files(index.root, on_error=index._record_error, files_first=True, deduplicate=True)
        index.files.extend(islice(files, MAX_FILE_COUNT + 1))
        if len(index.files) > MAX_FILE_COUNT:
            raise InputError(
                f"{path}: contains more than {MAX_FILE_COUNT:,} files; "
                "pass the directory or manifest of a single corpus"
            )
        return index

    @cached_property
    def audio_files(self) -> list[Path]:
        return [path for path in self.files if path.suffix.lower() in AUDIO_SUFFIXES]

    def find_files(self, name_pattern: str) -> list[Path]:
        """Return the files whose name fully matches the regular expression, ignoring case."""
        regex = re.compile(name_pattern, re.IGNORECASE)
        return [path for path in self.files if regex.fullmatch(path.name)]

    def format_path(self, path: Path) -> str:
        return str(path).removeprefix(f"{self.root}{os.sep}")

    def resolve_path(self, base_directory: Path, listed_path: str) -> Path:
        """Resolve a path from any operating system: separators, case and Unicode form may differ on disk."""
        path = base_directory / listed_path
        if os.path.lexists(path):
            return path
        return self._match_path_on_disk(base_directory / listed_path.replace("\\", "/"))

    def find_base_directory(self, list_directory: Path, listed_paths: Iterable[str]) -> Path:
        """Infer the base of relative paths. Toolkits often run from an ancestor of their lists' directory."""
        sampled_paths = list(islice(listed_paths, _BASE_SEARCH_PATH_COUNT))
        candidates = [*list_directory.parents[1:2], list_directory, *list_directory.parents[:3]]
        return max(
            candidates,
            key=lambda base: sum(os.path.lexists(self.resolve_path(base, path)) for path in sampled_paths),
        )

    def _match_path_on_disk(self, path: Path) -> Path:
        if os.path.lexists(path) or path == path.parent or len(path.parts) > _MAX_PATH_DEPTH:
            return path
        directory = self._match_path_on_disk(path.parent)
        if directory not in self._listing_cache:
            listing = self._listing_cache[directory] = {}
            with suppress(OSError, ValueError):
                for child in directory.iterdir():
                    listing.setdefault(fold_case(child.name), []).append(child.name)
        names = self._listing_cache[directory].get(fold_case(path.name), [])
        names = [name for name in names if normalize_nfc(name) == normalize_nfc(path.name)] or names
        return directory / (names[0] if len(names) == 1 else path.name)

    def _record_error(self, error: OSError) -> None:
        self.unreadable_paths.append(Skipped(self.format_path(Path(error.filename)), str(error.strerror)))


def check_audio_file(path: Path) -> str | None:
    """Return the reason why `path` cannot be an audio file, or None. Does not decode the file."""
    try:
        file_status = path.stat()
        if not stat.S_ISREG(file_status.st_mode):
            return "not a regular file"
        if file_status.st_size == 0:
            return "empty file"
        if file_status.st_size <= _LFS_POINTER_MAX_BYTES and path.read_bytes().startswith(
            _LFS_POINTER_PREFIX
        ):
            return "a Git LFS pointer, not audio; run `git lfs pull`"
    except UnicodeEncodeError:
        return "the filename cannot be encoded in the system locale; set PYTHONUTF8=1"
    except (FileNotFoundError, NotADirectoryError, ValueError):
        if re.search(r"/[A-Za-z]:/", str(path)):
            return "a path on a Windows drive; make it relative to the manifest"
        return "no such file" if path.suffix else "no such file; the path has no extension"
    except OSError as error:
        return error.strerror
    return None


def fold_case(text: str) -> str:
    """Return a comparison key that ignores case and Unicode normalization form."""
    return normalize_nfc(text).casefold()
