"""The JSON of Whisper, WhisperX, whisper.cpp and OpenAI's API, and plain arrays of turns."""

from typing import Any

from tonewise.runtime.errors import InputError
from tonewise.runtime.formats.readers._fields import MILLISECONDS_PER_SECOND, parse_turn
from tonewise.runtime.formats.readers._words import group_words
from tonewise.runtime.types import Turn


def parse_document(document: Any) -> list[Turn] | None:
    match document:
        case (
            [*segments]
            | {"segments": [*segments]}
            | {"transcription": [*segments]}
            | {"chunks": [*segments]}
            | {"utterances": [*segments]}
            | {"words": [*segments]}
        ):
            turns = [_parse_segment(item, f"segment {number}") for number, item in enumerate(segments, 1)]
            is_word_level = isinstance(document, dict) and segments == document.get("words")
            return group_words(turns) if is_word_level or all("word" in item for item in segments) else turns
    return None


def _parse_segment(segment: Any, location: str) -> Turn:
    match segment:
        case {"start": start, "end": end}:
            units_per_second = 1
        case {"offsets": {"from": start, "to": end}}:  # whisper.cpp.
            units_per_second = MILLISECONDS_PER_SECOND
        case _:
            raise InputError(f'{location}: expected an object with "start" and "end"')
    speaker, text = (
        segment.get("speaker", segment.get("speaker_id")),
        segment.get("text", segment.get("word")),
    )
    return parse_turn(start, end, location, speaker=speaker, text=text, units_per_second=units_per_second)
