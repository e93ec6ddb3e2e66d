"""Readers for externally produced turns, with one module per format."""

import os
from pathlib import Path

from tonewise.runtime.errors import InputError
from tonewise.runtime.types import Turn
from tonewise.runtime.utils.files import read_text

MAX_TURN_FILE_BYTES = 512 << 20


def read_turns(path: str | os.PathLike[str]) -> dict[str, list[Turn]]:
    """Read speaker turns from a diarization or transcript file.

    Args:
        path: An RTTM, SRT, WebVTT, TextGrid, ELAN or JSON transcript file of at most 512 MiB. The format is
            detected from the content, not from the suffix.

    Returns:
        The turns of each recording ID, sorted by start time, with times in seconds. Only RTTM has
        recording IDs (whitespace in them becomes "_"); the other formats use the key "". A file without
        turns gives an empty dict. An `end` of `math.inf` means the end of the recording.

    Raises:
        InputError: The file is unreadable, too large or malformed.
    """
    path = Path(path)
    if path.is_file() and (byte_count := path.stat().st_size) > MAX_TURN_FILE_BYTES:
        raise InputError(
            f"{path}: a turn file must be at most {MAX_TURN_FILE_BYTES >> 20} MiB, got {byte_count:,} bytes"
        )
    text = read_text(path)
    try:
        return parse_turns(text)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def parse_turns(text: str) -> dict[str, list[Turn]]:
    """Parse the content of a turn file. See `read_turns`."""
    # Imported here, so that an analysis without turns starts faster.
    from tonewise.runtime.formats.readers import elan, json, rttm, subtitles, textgrid

    content = text.lstrip()
    if content.startswith(("{", "[")):
        turns_by_recording = {"": json.parse_json(text)}
    elif content.startswith(('File type = "ooTextFile', '"Praat chronological')):
        turns_by_recording = {"": textgrid.parse_textgrid(content)}
    elif content.startswith(("<?xml", "<ANNOTATION_DOCUMENT")):
        turns_by_recording = {"": elan.parse_elan(content)}
    elif subtitles.is_subtitles(text):
        turns_by_recording = {"": subtitles.parse_subtitles(text)}
    else:
        turns_by_recording = rttm.parse_rttm(text)
    return {
        recording_id: sorted(turns, key=lambda turn: turn.start)
        for recording_id, turns in turns_by_recording.items()
        if turns
    }
