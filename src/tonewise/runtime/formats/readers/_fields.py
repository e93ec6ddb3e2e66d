"""Validation and normalization of a turn's fields."""

import math
from collections import Counter
from dataclasses import replace

from tonewise.runtime.errors import InputError
from tonewise.runtime.types import Turn
from tonewise.runtime.utils.text import normalize_nfc

MAX_TIME_S = 1e9
MILLISECONDS_PER_SECOND = 1000


def parse_time(value: object, location: str, units_per_second: int = 1) -> float:
    """Convert a number or a numeric string to seconds."""
    try:
        time_s = float(str(value)) / units_per_second
    except ValueError:
        time_s = math.nan
    if not 0 <= time_s < MAX_TIME_S:
        raise InputError(
            f"{location}: invalid time {str(value)[:40]!r}; "
            f"expected a number from 0 to {MAX_TIME_S * units_per_second:g}, such as 3.25"
        )
    return time_s


def parse_turn(
    start: object,
    end: object,
    location: str,
    *,
    speaker: object = None,
    text: object = None,
    channel: int | None = None,
    units_per_second: int = 1,
) -> Turn:
    start_s, end_s = (parse_time(time, location, units_per_second) for time in (start, end))
    if end_s < start_s:
        raise InputError(f"{location}: end must not precede start, got start={start_s:g} s, end={end_s:g} s")
    return Turn(round(start_s, 6), round(end_s, 6), normalize_speaker(speaker), normalize_text(text), channel)


def parse_channel(value: object, location: str, *, first_number: int = 0) -> int | None:
    """Convert a channel number that counts from `first_number` to a zero-based index."""
    if value is None:
        return None
    if not str(value).isdecimal() or int(str(value)) < first_number:
        raise InputError(
            f"{location}: invalid channel {str(value)[:40]!r}; expected an integer from {first_number}"
        )
    return int(str(value)) - first_number


def resolve_channels(turns: list[Turn], *, is_multichannel: bool = False) -> list[Turn]:
    """Remove the channel from the turns of a downmix, and make speaker IDs unique across channels."""
    if not is_multichannel and not any(turn.channel for turn in turns):
        return [replace(turn, channel=None) for turn in turns]
    # Services diarize each channel separately, so speaker 0 of channel 0 is not speaker 0 of channel 1.
    channel_counts = Counter(speaker for speaker, _ in {(turn.speaker, turn.channel) for turn in turns})
    return [
        replace(turn, speaker=f"ch{turn.channel}_{turn.speaker}")
        if turn.speaker and channel_counts[turn.speaker] > 1
        else turn
        for turn in turns
    ]


def normalize_text(text: object) -> str | None:
    return None if text is None else " ".join(str(text).split()) or None


def normalize_speaker(speaker: object) -> str | None:
    """NFC keeps composed and decomposed spellings of a name from counting as two speakers."""
    return (name := normalize_text(speaker)) and normalize_nfc(name)
