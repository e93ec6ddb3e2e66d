"""AssemblyAI's transcripts. Times are in milliseconds, and channels count from 1."""

from typing import Any

from tonewise.runtime.formats.readers._fields import (
    MILLISECONDS_PER_SECOND,
    parse_channel,
    parse_turn,
    resolve_channels,
)
from tonewise.runtime.formats.readers._words import group_if_word_level, group_words
from tonewise.runtime.types import Turn

# A character of transcript lasts about 70 ms, so 5 is implausibly long in seconds and short in milliseconds.
_MIN_MILLISECONDS_PER_CHARACTER = 5


def parse_document(document: Any) -> list[Turn] | None:
    if isinstance(document, list):
        return (
            resolve_channels(group_if_word_level(_parse_items(document, "item")))
            if _has_milliseconds(document)
            else None
        )
    if not isinstance(document, dict) or "segments" in document:
        return None
    is_response = "status" in document and not document.keys().isdisjoint({"audio_duration", "audio_url"})
    for key in ("utterances", "sentences", "paragraphs", "words"):
        if (items := document.get(key)) and (is_response or _has_milliseconds(items)):
            turns = _parse_items(items, key.removesuffix("s"))
            return resolve_channels(
                group_words(turns) if key == "words" else turns,
                is_multichannel=(document.get("audio_channels") or 1) > 1,
            )
    return None


def _has_milliseconds(items: Any) -> bool:
    """Distinguish an array that was extracted from a response from a plain array of turns in seconds."""
    duration = character_count = 0
    for item in items:
        match item:
            case {"start": int(start), "end": int(end), "text": str(text), "confidence": _}:
                duration += end - start
                character_count += len(text)
            case _:
                return False
    return duration > _MIN_MILLISECONDS_PER_CHARACTER * character_count > 0


def _parse_items(items: list[Any], name: str) -> list[Turn]:
    return [
        parse_turn(
            item["start"],
            item["end"],
            f"{name} {number}",
            speaker=item.get("speaker"),
            text=item.get("text"),
            channel=parse_channel(item.get("channel"), f"{name} {number}", first_number=1),
            units_per_second=MILLISECONDS_PER_SECOND,
        )
        for number, item in enumerate(items, 1)
    ]
