"""The chunks of Transformers' speech recognition pipeline, whose timestamps can be null or reversed."""

import math
from dataclasses import replace
from typing import Any

from tonewise.runtime.errors import InputError
from tonewise.runtime.formats.readers._fields import normalize_text, parse_time, parse_turn
from tonewise.runtime.formats.readers._words import group_if_word_level
from tonewise.runtime.types import Turn


def parse_document(document: Any) -> list[Turn] | None:
    match document:
        # insanely-fast-whisper repeats the chunks under "speakers" if it has diarized them.
        case (
            ([{"timestamp": [_, _]}, *_] as chunks)
            | {"speakers": [{"timestamp": _}, *_] as chunks}
            | {"chunks": [{"timestamp": _}, *_] as chunks}
            | {"segments": [{"timestamp": [_, _]}, *_] as chunks}
        ):
            return group_if_word_level(_close_turns(_parse_chunks(chunks)))
    return None


def _parse_chunks(chunks: Any) -> list[Turn]:
    """Return the turns, with an infinite end where the chunk's end is null or precedes its start."""
    turns: list[Turn] = []
    previous_end_s, is_after_reversal = 0.0, False
    for number, chunk in enumerate(chunks, 1):
        location = f"chunk {number}"
        start, end = chunk["timestamp"]
        start_s = previous_end_s if start is None else parse_time(start, location)
        end_s = math.inf if end is None else parse_time(end, location)
        if is_after_reversal and start_s < previous_end_s and turns and start_s <= turns[-1].start:
            raise InputError(
                f"{location}: the timestamps restart at {start_s:g} s after {previous_end_s:g} s, so they "
                "are relative to a 30 s window; transcribe again with chunk_length_s=30"
            )
        is_after_reversal = end_s < start_s
        if is_after_reversal:
            # An end that follows the previous chunk may be the true start, so the turn includes it.
            start_s, end_s = end_s if end_s > previous_end_s else start_s, math.inf
        previous_end_s = start_s if end_s == math.inf else end_s
        if end_s < math.inf or normalize_text(chunk.get("text")):
            turn = parse_turn(
                start_s, previous_end_s, location, speaker=chunk.get("speaker"), text=chunk.get("text")
            )
            turns.append(replace(turn, end=round(end_s, 6)))
    return turns


def _close_turns(turns: list[Turn]) -> list[Turn]:
    """Replace each infinite end with the next later start, if there is one."""
    closed_turns: list[Turn] = []
    next_start_s = math.inf
    for turn in sorted(turns, key=lambda turn: turn.start)[::-1]:
        if closed_turns and closed_turns[-1].start > turn.start:
            next_start_s = closed_turns[-1].start
        closed_turns.append(replace(turn, end=next_start_s) if turn.end == math.inf else turn)
    return closed_turns[::-1]
