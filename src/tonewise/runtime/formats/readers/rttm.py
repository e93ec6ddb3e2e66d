"""RTTM, the output of diarization tools."""

import re
from collections import defaultdict
from dataclasses import replace

from tonewise.runtime.errors import InputError
from tonewise.runtime.formats.readers._fields import normalize_speaker, parse_time
from tonewise.runtime.types import Turn
from tonewise.runtime.utils.text import make_identifier

_IGNORED_TYPE = re.compile(  # Comments, and record types other than SPEAKER.
    r"[;#].*|A/P|CB|EDIT|FILLER|IP|LEXEME|NO_RT_METADATA|NON-LEX|NON-SPEECH|NOSCORE|SEGMENT|SPKR-INFO|SU"
)


def parse_rttm(text: str) -> dict[str, list[Turn]]:
    turns_by_recording = defaultdict(list)
    for line_number, line in enumerate(text.splitlines(), 1):
        fields = line.lstrip("\ufeff").split()  # Concatenated files can have a BOM on any line.
        if not fields or _IGNORED_TYPE.fullmatch(fields[0]):
            continue
        location = f"line {line_number}"
        if fields[0].upper() != "SPEAKER" or len(fields) < 8:
            raise InputError(
                f"{location}: expected an RTTM record such as "
                "'SPEAKER call 1 3.25 1.5 <NA> <NA> anna <NA> <NA>', "
                "or a file in SRT, WebVTT, JSON, TextGrid or ELAN format"
            )
        # A recording ID may contain spaces. Channel, onset and duration are the three fields before <NA>.
        na_index = next((index for index in range(5, len(fields) - 2) if fields[index] == "<NA>"), 5)
        if fields[na_index - 1][-1].isdecimal():
            fields[1 : na_index - 3] = [" ".join(fields[1 : na_index - 3])]
        start_s = parse_time(fields[3], location)
        speaker = " ".join(fields[7:-2]) or fields[7]
        channel = {"A": "1", "B": "2"}.get(fields[2], fields[2])
        turns_by_recording[make_identifier(fields[1])].append(
            Turn(
                start_s,
                round(start_s + parse_time(fields[4], location), 6),
                speaker=None if speaker == "<NA>" else normalize_speaker(speaker.partition(" <NA>")[0]),
                channel=int(channel) if channel.isdecimal() else None,
            )
        )
    return {recording_id: _normalize_channels(turns) for recording_id, turns in turns_by_recording.items()}


def _normalize_channels(turns: list[Turn]) -> list[Turn]:
    """Make channel numbers zero-based, or None if they carry no information."""
    channels = {turn.channel for turn in turns}
    # Diarization tools write a constant 0 or 1, regardless of the speaker's channel.
    is_constant = channels in ({0}, {1})
    offset = 0 if 0 in channels else 1
    return [
        replace(turn, channel=None if is_constant or turn.channel is None else turn.channel - offset)
        for turn in turns
    ]
