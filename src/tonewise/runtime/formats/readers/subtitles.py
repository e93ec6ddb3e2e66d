"""SRT and WebVTT subtitles, including the transcripts of Zoom, Teams and YouTube."""

import html
import re
from collections import Counter
from dataclasses import replace

from tonewise.runtime.errors import InputError
from tonewise.runtime.formats.readers._fields import normalize_speaker, parse_turn
from tonewise.runtime.types import Turn

_TIMESTAMP = r"(?:(\d+):)?(\d{1,2}):(\d{1,2}(?:[.,]\d+)?)"
_CUE_TIMING = re.compile(rf"\s*{_TIMESTAMP}\s*-->\s*{_TIMESTAMP}(?:\s.*)?")
# Also matches malformed timing lines, so that they are reported and not read as cue text.
_CUE_TIMING_CANDIDATE = re.compile(r"^[ \t]*\S{0,4}:\d\S{0,20}[ \t]*[-\u2013\u2014]{1,3} ?>", re.MULTILINE)
_STYLE_TAG = re.compile(
    r"</?(?:[biuc]|v|font|lang|ruby|rt)(?:[\s.][^<>]*)?>|<[\d:.]+>|\{\\[^{}]*\}", re.IGNORECASE
)
_SPEAKER_TAG = re.compile(r"<v(?:\.[^\s<>]*)?\s([^<>]+)>|^\[([^\]]+)\]:")  # WebVTT's tag, WhisperX's prefix.
_YOUTUBE_WORD_TIMING = re.compile(r"<[\d:.]+><c>")
_NAME_PREFIX = re.compile(r"([^:?!]{1,80}): (.+)")
_HEADING = re.compile(
    r"(?:answer|attention|caution|chapter|disclaimer|error|example|hint|important|lesson|music|n\.?b\.?|note|"
    r"notice|part|p\.?s\.?|question|remember|reminder|scene|section|source|step|subtitles|summary|tip|title|"
    r"topic|translation|update|warning|achtung|hinweis|remarque|nota|aviso)(?: \d+)?",
    re.IGNORECASE,
)


def is_subtitles(text: str) -> bool:
    return _is_webvtt(text) or bool(_CUE_TIMING_CANDIDATE.search(text))


def parse_subtitles(text: str) -> list[Turn]:
    lines = text.splitlines()
    select_payload = _select_webvtt_payload if _is_webvtt(text) else _select_srt_payload
    is_roll_up = bool(_YOUTUBE_WORD_TIMING.search(text))
    timing_indices = [index for index, line in enumerate(lines) if _CUE_TIMING_CANDIDATE.match(line)]
    turns, previous_line = [], None
    for index, next_index in zip(timing_indices, [*timing_indices[1:], None], strict=False):
        location = f"line {index + 1}"
        start_s, end_s = _parse_timing(lines[index], location)
        payload = select_payload(lines[index + 1 : next_index], has_next_cue=next_index is not None)
        if is_roll_up:  # Each cue first repeats the last line of the previous cue.
            if payload and payload[0] == previous_line:
                payload.pop(0)
            if not payload:
                continue
            previous_line = _STYLE_TAG.sub("", payload[-1])
        for speaker, voice_text in _split_voices(" ".join(payload)):
            turns.append(parse_turn(start_s, end_s, location, speaker=speaker, text=voice_text))
    return turns if any(turn.speaker for turn in turns) else _extract_name_prefixes(turns)


def _is_webvtt(text: str) -> bool:
    return text.lstrip().startswith("WEBVTT")


def _parse_timing(line: str, location: str) -> tuple[float, float]:
    if not (timing := _CUE_TIMING.fullmatch(line)):
        raise InputError(
            f"{location}: expected a cue timing such as '00:00:03,250 --> 00:00:04,750', got {line[:60]!r}"
        )
    h1, m1, s1, h2, m2, s2 = (float(group.replace(",", ".")) for group in timing.groups("0"))
    return h1 * 3600 + m1 * 60 + s1, h2 * 3600 + m2 * 60 + s2


def _select_srt_payload(lines: list[str], *, has_next_cue: bool) -> list[str]:
    payload = [line.strip() for line in lines if line.strip()]
    if has_next_cue and payload and payload[-1].isdecimal():
        payload.pop()  # The next cue's sequence number.
    return payload


def _select_webvtt_payload(lines: list[str], *, has_next_cue: bool) -> list[str]:
    """An empty line ends the payload. A whitespace-only line does so only before a NOTE or an identifier."""
    end_index = [*lines, ""].index("")
    identifier_index = len(lines) - 1 if has_next_cue and end_index == len(lines) else None
    for index in range(1, end_index):
        if lines[index - 1].isspace() and (index == identifier_index or lines[index].split()[:1] == ["NOTE"]):
            end_index = index
            break
    return [line.strip() for line in lines[:end_index] if line.strip()]


def _split_voices(payload: str) -> list[tuple[str, str]]:
    """Return (speaker, text) for each distinct voice. Text before the first tag belongs to its voice."""
    prefix, *fields = _SPEAKER_TAG.split(payload)
    parts_by_speaker: dict[str, list[str]] = {}
    for voice, bracketed_name, text in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
        parts_by_speaker.setdefault(voice or bracketed_name, []).append(prefix + text)
        prefix = ""
    return [
        (html.unescape(speaker), html.unescape(_STYLE_TAG.sub("", " ".join(parts))))
        for speaker, parts in (parts_by_speaker or {"": [prefix]}).items()
    ]


def _extract_name_prefixes(turns: list[Turn]) -> list[Turn]:
    """Move the name in Zoom's `Name: text` to the speaker, if more than half of the cues have one."""
    prefixes = [_NAME_PREFIX.fullmatch(turn.text or "") for turn in turns]
    prefix_counts = Counter(prefix[1] for prefix in prefixes if prefix)
    names = {prefix for prefix, count in prefix_counts.items() if _is_name(prefix, count)}
    if 2 * sum(prefix_counts[name] for name in names) <= len(turns):
        return turns
    return [
        replace(turn, speaker=normalize_speaker(prefix[1]), text=prefix[2])
        if prefix and prefix[1] in names
        else turn
        for turn, prefix in zip(turns, prefixes, strict=True)
    ]


def _is_name(prefix: str, occurrence_count: int) -> bool:
    words = prefix.partition("(")[0].split()  # Display names often end in pronouns or an affiliation.
    if not words or _HEADING.fullmatch(prefix.strip()):
        return False
    is_capitalized = not words[0].islower() and not words[-1].islower()
    is_user_name = prefix.islower() and len(words) <= 2
    return is_capitalized or is_user_name or occurrence_count > 1
