"""Matching of turn files and RTTM recording IDs to audio files."""

from collections.abc import Container, Sequence
from pathlib import Path, PurePath

from tonewise.runtime.errors import InputError
from tonewise.runtime.formats.readers import read_turns
from tonewise.runtime.types import Turn
from tonewise.runtime.utils.text import make_identifier

# In order of preference, because Whisper writes several formats for one recording.
TURN_FILE_SUFFIXES = [".rttm", ".json", ".srt", ".vtt", ".eaf", ".textgrid"]


class TurnIndex:
    """The turns in the file or directory `path`, matched by recording ID to the audio paths in `files`."""

    def __init__(self, path: Path, files: Sequence[str]) -> None:
        self._path = path
        self._turns_by_id: dict[str, list[Turn]] | None = None  # None for a directory, which is read lazily.
        if path.is_dir():
            self._paths_by_id = _find_turn_files(path)
        else:
            self._turns_by_id = {
                recording_id or make_identifier(path.stem): turns
                for recording_id, turns in read_turns(path).items()
            }
            self._paths_by_id = dict.fromkeys(self._turns_by_id, path)
            if not self._turns_by_id:
                raise InputError(f"{path}: the file contains no turns")

        self._ids_by_file: dict[str, str | None]
        if self._turns_by_id and len(self._turns_by_id) == len(files) == 1:  # An explicit one-to-one pair.
            self._ids_by_file = {files[0]: next(iter(self._turns_by_id))}
        else:
            self._ids_by_file = {
                file: _match_recording_id(Path(file).absolute(), self._paths_by_id) for file in files
            }
        # call.wav and call.mp3 may have the same ID, but monday/call.wav and friday/call.wav may not.
        stems_by_id: dict[str | None, str] = {}
        self._ambiguous_ids: set[str | None] = set()
        for file, recording_id in self._ids_by_file.items():
            stem = str(Path(file).absolute().with_suffix(""))
            if stems_by_id.setdefault(recording_id, stem) != stem:
                self._ambiguous_ids.add(recording_id)

    @property
    def paths(self) -> set[Path]:
        """The paths that the index reads."""
        recording_ids = filter(None, self._ids_by_file.values())
        return {self._path} | {self._paths_by_id[recording_id] for recording_id in recording_ids}

    def get_turns(self, file: str) -> list[Turn]:
        """Return the turns of `file`, or raise InputError if it has no unambiguous match."""
        recording_id = self._ids_by_file[file]
        audio_path, default_id = Path(file).absolute(), make_identifier(Path(file).stem)
        if recording_id is None:
            raise InputError(f"{file}: {self._path} has no turns for recording ID {default_id}")
        if recording_id in self._ambiguous_ids:
            raise InputError(
                f"{file}: recording ID {recording_id} in {self._path} matches several inputs; "
                f"prefix it with the directory, as in {audio_path.parent.name}/{recording_id}"
            )
        if self._turns_by_id is not None:
            return self._turns_by_id[recording_id]
        turn_path = self._paths_by_id[recording_id]
        if (turns := select_turns(audio_path, read_turns(turn_path))) is None:
            raise InputError(f"{file}: {turn_path} has several recording IDs, none of which is {default_id}")
        return turns


def select_turns(audio_path: PurePath, turns_by_recording: dict[str, list[Turn]]) -> list[Turn] | None:
    """Select from a turn file paired with `audio_path`. IDs are compared only if there are several."""
    if len(turns_by_recording) <= 1:
        return next(iter(turns_by_recording.values()), [])
    recording_id = _match_recording_id(audio_path, turns_by_recording)
    return turns_by_recording[recording_id] if recording_id else None


def _find_turn_files(directory: Path) -> dict[str, Path]:
    """Map each recording ID, a relative path without its suffix, to the preferred turn file."""
    paths = (path for path in directory.rglob("[!.]*") if path.suffix.lower() in TURN_FILE_SUFFIXES)
    paths_by_id: dict[str, Path] = {}
    for path in sorted(paths, key=lambda path: TURN_FILE_SUFFIXES.index(path.suffix.lower())):
        paths_by_id.setdefault(make_identifier(path.relative_to(directory).with_suffix("").as_posix()), path)
    return paths_by_id


def _match_recording_id(path: PurePath, recording_ids: Container[str]) -> str | None:
    """Return the longest trailing subpath of `path`, with or without its suffix, in `recording_ids`."""
    for start_index in range(len(path.parts)):
        subpath = PurePath(*path.parts[start_index:])
        for candidate in (subpath, subpath.parent / subpath.stem):
            if (recording_id := make_identifier(candidate.as_posix())) in recording_ids:
                return recording_id
    return None
