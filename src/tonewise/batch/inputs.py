"""Expansion of file and directory arguments into input files with unique names."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tonewise.runtime.audio.discovery import AUDIO_SUFFIXES, RAW_SUFFIXES, walk_audio_files
from tonewise.runtime.utils.text import make_identifier

STDIN = "-"
STDIN_NAME = "stdin"

type SkipCallback = Callable[[str, Counter[str]], object]  # A directory, and its skipped files by suffix.


@dataclass(frozen=True, slots=True)
class InputFile:
    file: str  # The path as the user gave it.
    name: str  # See `Analysis.name`.
    error_message: str | None = None  # Set for a directory that is unreadable or has no audio files.

    @property
    def is_file(self) -> bool:
        """Whether it is a regular file, which can be read more than once."""
        return os.path.isfile(self.file)  # noqa: PTH113 (Path raises if the parent is unreadable)

    @property
    def is_process_local(self) -> bool:
        """Whether only this process can open it: stdin, or a shell's <(...)."""
        return self.file == STDIN or self.file.startswith(("/dev/stdin", "/dev/fd/", "/proc/self/"))


def expand_paths(
    paths: Iterable[str | os.PathLike[str]], *, include_raw: bool = False, on_skip: SkipCallback | None = None
) -> list[InputFile]:
    """List each recording once, in a stable order, with an error entry for each unusable directory.

    `include_raw` also takes the files in a directory that need an explicit encoding.
    """
    suffixes = AUDIO_SUFFIXES | RAW_SUFFIXES if include_raw else AUDIO_SUFFIXES
    entries: dict[str, str | InputFile] = {}
    for argument in paths:
        path = os.fspath(argument)
        is_directory = path != STDIN and os.path.isdir(path)  # noqa: PTH112 (as in `is_file`)
        for entry in _scan_directory(path, suffixes, on_skip) if is_directory else [path]:
            file = entry if isinstance(entry, str) else entry.file
            entries.setdefault(STDIN_NAME if file == STDIN else os.path.abspath(file), entry)  # noqa: PTH100
    names = _assign_names([path for path, entry in entries.items() if isinstance(entry, str)])
    return [InputFile(entry, next(names)) if isinstance(entry, str) else entry for entry in entries.values()]


def find_inputs(
    arguments: Iterable[str], *, include_raw: bool = False, on_skip: SkipCallback | None = None
) -> tuple[list[InputFile], list[str]]:
    """Like `expand_paths`, but return the recordings and the error messages separately."""
    entries = expand_paths(arguments, include_raw=include_raw, on_skip=on_skip)
    error_messages = [entry.error_message for entry in entries if entry.error_message]
    return [entry for entry in entries if not entry.error_message], error_messages


def _scan_directory(
    directory: str, suffixes: frozenset[str], on_skip: SkipCallback | None
) -> list[str | InputFile]:
    skipped_counts: Counter[str] = Counter()
    entries: list[str | InputFile] = []
    root_depth = len(Path(directory).parts)

    def restore_prefix(path: Path) -> str:  # Path drops a leading "./".
        return os.path.join(directory, *path.parts[root_depth:])  # noqa: PTH118

    def add_error(path: Path, reason: str | None) -> None:
        file = restore_prefix(path)
        entries.append(InputFile(file, path.name, f"{file}: {reason}"))

    for path in walk_audio_files(
        directory,
        on_error=lambda error: add_error(Path(error.filename), error.strerror),
        on_skip=lambda path: skipped_counts.update([path.suffix.lower()]),
        suffixes=suffixes,
    ):
        entries.append(restore_prefix(path))
    if skipped_counts and on_skip:
        on_skip(directory, skipped_counts)
    if not entries:
        add_error(Path(directory), "no audio files in this directory")
    return entries


def _assign_names(paths: list[str]) -> Iterator[str]:
    """Yield the stems if they are all distinct, otherwise the paths relative to their common directory."""

    def fold_name(name: str) -> str:  # Removes differences that RTTM or some file system ignores.
        return make_identifier(name).casefold()

    names = [Path(path).stem for path in paths]
    if len(set(map(fold_name, names))) < len(names):
        directories = [Path(path).parent.parts for path in paths if path != STDIN_NAME]
        common_depth = max(1, len(os.path.commonprefix(directories)))  # noqa: RUF071 (compares components)
        names = ["/".join([*Path(path).parent.parts[common_depth:], Path(path).stem]) for path in paths]
    used_names: set[str] = set()
    for name, path in zip(names, paths, strict=True):
        while fold_name(name) in used_names:
            name += Path(path).suffix or "_"
        used_names.add(fold_name(name))
        yield name
