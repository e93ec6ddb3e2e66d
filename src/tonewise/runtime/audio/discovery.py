"""Directory traversal, shared by batch analysis, corpora and augmentation."""

import os
import re
import stat
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from tonewise.runtime.audio.headerless import FORMATS_BY_SUFFIX

CONTAINER_SUFFIXES = frozenset(
    """.3g2 .3ga .3gp .3gp2 .3gpp .3gpp2 .aac .ac3 .adt .adts .afc .aif .aifc .aiff .alac .amr .ape .asf .au
    .avi .awb .bw64 .bwf .caf .divx .dvr-ms .eac3 .ec3 .f4a .f4b .f4v .flac .flv .isma .ismv .lrv .m1a .m2a
    .m2p .m2t .m2ts .m4a .m4b .m4r .m4v .mj2 .mk3d .mka .mkv .mod .mov .mp1 .mp2 .mp3 .mp4 .mpa .mpe .mpeg
    .mpg .mpga .mts .mxf .nist .oga .ogg .ogm .ogv .ogx .opus .qt .rf64 .rifx .snd .sph .spx .tod .ts .vob
    .w64 .wav .wav16 .wav49 .wave .weba .webm .wma .wmv .wv""".split()
)
AUDIO_SUFFIXES = CONTAINER_SUFFIXES.union(FORMATS_BY_SUFFIX)
RAW_SUFFIXES = frozenset({".pcm", ".raw"})  # Decodable only with an explicit encoding.
_SOURCE_CODE_SUFFIXES = frozenset({".al", ".mod", ".mts", ".sln", ".ts"})  # Also used for text files.
_SOURCE_CODE_PATTERN = re.compile(rb"(\xef\xbb\xbf)?[\t\r -~]*\n[\s -\xff]*")
_IGNORED_PREFIXES = (".", "~$", "__MACOSX")  # Hidden files, Excel's lock files, macOS archive metadata.

type ErrorHandler = Callable[[OSError], object]


def walk_files(
    root: Path | str, *, on_error: ErrorHandler, files_first: bool = False, deduplicate: bool = False
) -> Iterator[Path]:
    """Yield every entry below `root` that is not a directory, depth first and sorted by name.

    Symbolic links are followed unless they form a cycle. Hidden and lock files are skipped. `on_error`
    receives the error of each unreadable path, and the traversal continues unless it raises.
    `files_first` yields a directory's files before its subdirectories. `deduplicate` visits each directory
    once, however many links lead to it, and skips links to the ancestors of `root`.
    """
    root = Path(root)
    excluded = set(Path(os.path.realpath(root)).parents) if deduplicate else set()
    # A stack instead of recursion: the depth of a tree is not bounded by Python's recursion limit.
    stack: list[tuple[Path, bool, tuple[Path, ...]]] = [(root, True, ())]
    while stack:
        path, is_directory, ancestors = stack.pop()
        if not is_directory:
            yield path
            continue
        real_path = Path(os.path.realpath(path))  # Path.resolve raises on a link cycle in Python 3.12.
        if real_path in ancestors or real_path in excluded:
            continue
        if deduplicate:
            excluded.add(real_path)
        entries = _list_directory(path, on_error)
        if files_first:
            entries.sort(key=lambda entry: entry[1])
        ancestors = (*ancestors, real_path)
        stack.extend((path / name, is_subdirectory, ancestors) for name, is_subdirectory in reversed(entries))


def walk_audio_files(
    root: Path | str,
    *,
    on_error: ErrorHandler,
    on_skip: Callable[[Path], object] = lambda _: None,
    suffixes: Collection[str] = AUDIO_SUFFIXES,
) -> Iterator[Path]:
    """Yield the results of `walk_files` that have one of `suffixes`, and pass the others to `on_skip`.

    Broken links are included so that callers report them. Named pipes are not: reading one could block.
    """
    for path in walk_files(root, on_error=on_error):
        try:
            is_audio = path.suffix.lower() in suffixes and not (
                _is_special_file(path) or _is_source_code(path)
            )
        except OSError as error:
            on_error(error)
        else:
            if is_audio:
                yield path
            else:
                on_skip(path)


def _is_source_code(path: Path) -> bool:
    if path.suffix.lower() not in _SOURCE_CODE_SUFFIXES or not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(_SOURCE_CODE_PATTERN.fullmatch(file.read(1024)))


def _is_special_file(path: Path) -> bool:
    return stat.S_IFMT(path.lstat().st_mode) not in (stat.S_IFREG, stat.S_IFLNK)


def _list_directory(directory: Path, on_error: ErrorHandler) -> list[tuple[str, bool]]:
    """Return a sorted (name, is_directory) pair for each entry that is not ignored."""
    try:
        with os.scandir(directory) as listing:
            visible_entries = [entry for entry in listing if not entry.name.startswith(_IGNORED_PREFIXES)]
    except OSError as error:
        on_error(error)
        return []
    entries = []
    for entry in sorted(visible_entries, key=lambda entry: entry.name):
        try:
            entries.append((entry.name, entry.is_dir()))
        except OSError as error:
            on_error(error)
    return entries
