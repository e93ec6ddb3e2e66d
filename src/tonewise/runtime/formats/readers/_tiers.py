"""Selection of the tiers that hold turns, in the annotation formats TextGrid and ELAN."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import IntEnum

from tonewise.runtime.formats.readers._fields import normalize_speaker
from tonewise.runtime.formats.readers._words import group_if_word_level, group_words, join_text
from tonewise.runtime.types import Turn


class Role(IntEnum):
    """What a tier's labels are, in order of preference."""

    SPEAKERS = 0
    TEXT = 1
    UNSPECIFIED = 2
    WORDS = 3
    OTHER = 4


_ROLE_PATTERNS = {
    Role.SPEAKERS: "speakers?",
    Role.TEXT: "default|ipus?|ort|phrases?|segments?|sentences?|silences|speech|text|"
    "transcript(?:ion)?|turns?|tx|utterances?",
    Role.WORDS: "ort-mau|tokens?|words?",
    Role.OTHER: "comments?|emotions?|events?|gaze|gestures?|gloss(?:es)?|kan-mau|mau|noises?|notes?|"
    "phonemes?|phones?|ref|syllables?|tones?|translation",
}
# "words", "Ann - words" (Montreal Forced Aligner), "Ann text 2" (our writer), or "tx@Ann" (ELAN).
_TIER_NAMES = {
    role: re.compile(
        rf"(?:{pattern})(?:@(.+))?"
        + ("" if role is Role.SPEAKERS else rf"|(?:(.*?[^\s_-])[\s_-]+)?(?:{pattern})(?: \d+)?"),
        re.IGNORECASE,
    )
    for role, pattern in _ROLE_PATTERNS.items()
}
_MAX_TIER_NAME_LENGTH = 200  # Matching is quadratic in the length.
_SILENCE_LABELS = {"#", "<eps>", "<p:>", "<sil>", "sil", "silent", "sp"}


@dataclass(frozen=True)
class Tier:
    speaker: str | None
    role: Role
    intervals: list[Turn]


def build_tier(name: str, intervals: Iterable[Turn], participant: str = "") -> Tier:
    """Infer the role, and unless `participant` is given the speaker, from the tier's `name`."""
    speaker, tier_role = name, Role.UNSPECIFIED
    for role, pattern in _TIER_NAMES.items():
        if len(name) <= _MAX_TIER_NAME_LENGTH and (match := pattern.fullmatch(name.strip())):
            speaker, tier_role = "".join(match.groups("")), role
            break
    speech = [interval for interval in intervals if interval.text not in _SILENCE_LABELS]
    return Tier(normalize_speaker(participant) or normalize_speaker(speaker), tier_role, speech)


def extract_turns(tiers: Iterable[Tier]) -> list[Turn]:
    """Return each speaker's turns once, although several tiers may annotate the same speech."""
    tiers = sorted((tier for tier in tiers if tier.intervals), key=lambda tier: tier.role)
    if tiers and tiers[0].role is Role.SPEAKERS:
        transcript = next((tier.intervals for tier in tiers if tier.role in (Role.TEXT, Role.WORDS)), [])
        return _merge_speaker_tier(tiers[0].intervals, transcript)
    tiers = [tier for tier in tiers if tier.role is not Role.OTHER] or tiers
    tiers = [tier for tier in tiers if tier.speaker] or tiers
    roles_by_speaker: dict[str | None, Role] = {}
    turns = []
    for tier in tiers:
        if roles_by_speaker.setdefault(tier.speaker, tier.role) is tier.role:
            intervals = [replace(interval, speaker=tier.speaker) for interval in tier.intervals]
            turns += group_words(intervals) if tier.role is Role.WORDS else group_if_word_level(intervals)
    return turns


def _merge_speaker_tier(intervals: list[Turn], transcript: list[Turn]) -> list[Turn]:
    """Use each label in `intervals` as a speaker, with the text in `transcript` that is centered in it."""
    transcript = sorted(transcript, key=lambda turn: turn.start + turn.end)
    midpoints_s = [(turn.start + turn.end) / 2 for turn in transcript]
    return [
        replace(
            interval,
            speaker=normalize_speaker(interval.text),
            text=join_text(
                transcript[bisect_left(midpoints_s, interval.start) : bisect_left(midpoints_s, interval.end)]
            ),
        )
        for interval in intervals
    ]
