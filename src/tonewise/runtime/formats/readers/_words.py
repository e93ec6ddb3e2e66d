"""Grouping of timed words into turns."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import median

from tonewise.runtime.types import Turn

MIN_PAUSE_S = 0.8
SENTENCE_SPLIT_S = 10.0  # A turn of at least this duration ends with its current sentence.
MAX_TURN_S = 30.0  # For transcripts without punctuation.
MAX_MEDIAN_WORD_S = 0.8

_SENTENCE_END = tuple(".?!\u3002\uff1f\uff01")
_UNSPACED_SCRIPT = "[\u3001-\u30ff\u3400-\u9fff\uff01-\uff1f]"  # Chinese and Japanese.
_REDUNDANT_SPACE = re.compile(f"(?<={_UNSPACED_SCRIPT}) (?={_UNSPACED_SCRIPT})")


def group_words(words: Iterable[Turn]) -> list[Turn]:
    """Merge each channel's consecutive words, up to a speaker change, a pause or a duration limit."""
    groups: list[list[Turn]] = []
    for word in sorted(words, key=lambda word: (word.channel or 0, word.start)):
        if not groups or _starts_turn(word, groups[-1]):
            groups.append([])
        groups[-1].append(word)
    return [replace(group[0], end=max(word.end for word in group), text=join_text(group)) for group in groups]


def group_if_word_level(turns: list[Turn]) -> list[Turn]:
    """Group the entries of a format that does not declare whether they are words or utterances."""
    is_word_level = (
        len(turns) > 1
        and all(turn.text and " " not in turn.text for turn in turns)
        and median(turn.end - turn.start for turn in turns) <= MAX_MEDIAN_WORD_S
    )
    return group_words(turns) if is_word_level else turns


def join_text(turns: Iterable[Turn]) -> str | None:
    return _REDUNDANT_SPACE.sub("", " ".join(turn.text for turn in turns if turn.text)) or None


def _starts_turn(word: Turn, group: Sequence[Turn]) -> bool:
    previous = group[-1]
    limit_s = SENTENCE_SPLIT_S if (previous.text or "").endswith(_SENTENCE_END) else MAX_TURN_S
    return (
        (word.channel, word.speaker) != (previous.channel, previous.speaker)
        or round(word.start - previous.end, 6) >= MIN_PAUSE_S
        or previous.end - group[0].start >= limit_s
    )
