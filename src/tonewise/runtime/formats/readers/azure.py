"""Azure AI Speech: batch transcription in 100 ns ticks, and fast transcription in milliseconds."""

import re
from typing import Any

from tonewise.runtime.errors import InputError
from tonewise.runtime.formats.readers._fields import (
    MILLISECONDS_PER_SECOND,
    parse_channel,
    parse_time,
    parse_turn,
    resolve_channels,
)
from tonewise.runtime.types import Turn

_UNITS_PER_SECOND_BY_SUFFIX = {
    "_in_ticks": 10_000_000,
    "_milliseconds": MILLISECONDS_PER_SECOND,
    "_in_ms": MILLISECONDS_PER_SECOND,  # The JavaScript SDK.
}
_ISO_DURATION = re.compile(r"PT(?=\d)(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?")


def parse_document(document: Any) -> list[Turn] | None:
    match document:
        case {"recognized_phrases": [*phrases]} | {"phrases": [*phrases]}:
            turns = [
                _parse_phrase(phrase, f"phrase {number}")
                for number, phrase in enumerate(phrases, 1)
                if phrase.get("recognition_status", "Success") == "Success"
            ]
            channels = document.get("combined_recognized_phrases") or document.get("combined_phrases") or []
            return resolve_channels(turns, is_multichannel=any(item.get("channel") for item in channels))
    return None


def _parse_phrase(phrase: dict[str, Any], location: str) -> Turn:
    start_s = _parse_time_field(phrase, "offset", location)
    hypothesis = (phrase.get("n_best") or [{}])[0]
    return parse_turn(
        start_s,
        start_s + _parse_time_field(phrase, "duration", location),
        location,
        speaker=phrase.get("speaker"),
        text=phrase.get("text") or hypothesis.get("display") or hypothesis.get("lexical"),
        channel=parse_channel(phrase.get("channel"), location),
    )


def _parse_time_field(phrase: dict[str, Any], name: str, location: str) -> float:
    for suffix, units_per_second in _UNITS_PER_SECOND_BY_SUFFIX.items():
        if name + suffix in phrase:
            return parse_time(phrase[name + suffix], location, units_per_second)
    if not (duration := _ISO_DURATION.fullmatch(str(phrase.get(name)))):
        raise InputError(
            f"{location}: expected {name}InTicks, {name}Milliseconds or {name} such as 'PT3.25S'"
        )
    hours, minutes, seconds = map(float, duration.groups("0"))
    return hours * 3600 + minutes * 60 + seconds
