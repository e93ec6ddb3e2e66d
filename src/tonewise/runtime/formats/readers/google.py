"""Google Cloud Speech-to-Text v1 and v2. Channels count from 1, and a field that is zero may be omitted."""

from collections import defaultdict
from typing import Any

from tonewise.runtime.errors import InputError
from tonewise.runtime.formats.readers._fields import parse_channel, parse_time, parse_turn, resolve_channels
from tonewise.runtime.formats.readers._words import group_words
from tonewise.runtime.types import Turn


def parse_document(document: Any) -> list[Turn] | None:
    match document:
        # A long-running operation, and the result for one file of a v2 batch.
        case {"response": dict(inner)} | {"inline_result": dict(inner)} | {"transcript": dict(inner)}:
            return parse_document(inner)
        case {"results": dict(files)} if any(uri.startswith("gs://") for uri in files):
            if len(files) > 1:
                raise InputError(f"the batch response has {len(files)} recordings; save one per file")
            return parse_document(*files.values())
        case {"results": [*results]} if not results or any("alternatives" in result for result in results):
            return resolve_channels(_parse_results(results))
    return None


def _parse_results(results: list[Any]) -> list[Turn]:
    turns_by_channel: dict[int | None, list[Turn]] = defaultdict(list)
    previous_end_s: dict[int | None, float] = defaultdict(float)
    for number, result in enumerate(results, 1):
        location = f"result {number}"
        channel = parse_channel(result.get("channel_tag") or 1, location, first_number=1)
        alternative = (result.get("alternatives") or [{}])[0]
        end_s = _parse_duration(result, "result_end", location)
        words = [_parse_word(word, channel, location) for word in alternative.get("words") or []]
        turns = turns_by_channel[channel]
        if any(word.end for word in words):
            # With diarization, v1's last result repeats all words, and only it has their speakers.
            if words[0].speaker and turns and words[0].start < turns[0].end:
                turns.clear()
            turns += group_words(words)
        elif text := alternative.get("transcript"):
            if not end_s:
                raise InputError(f"{location}: has no timestamps; transcribe with enableWordTimeOffsets")
            turns.append(parse_turn(previous_end_s[channel], end_s, location, text=text, channel=channel))
        previous_end_s[channel] = end_s or previous_end_s[channel]
    return [turn for turns in turns_by_channel.values() for turn in turns]


def _parse_word(word: dict[str, Any], channel: int | None, location: str) -> Turn:
    start_s = _parse_duration(word, "start", location)
    return parse_turn(
        start_s,
        max(start_s, _parse_duration(word, "end", location)),
        location,
        speaker=word.get("speaker_label") or word.get("speaker_tag") or None,
        text=word.get("word"),
        channel=channel,
    )


def _parse_duration(item: dict[str, Any], prefix: str, location: str) -> float:
    """Parse the protobuf Duration in the field `prefix`_time (v1) or `prefix`_offset (v2)."""
    duration = item.get(f"{prefix}_time") or item.get(f"{prefix}_offset") or 0
    if isinstance(duration, dict):
        seconds, nanoseconds = duration.get("seconds") or 0, duration.get("nanos") or 0
        return parse_time(seconds, location) + parse_time(nanoseconds, location, 10**9)
    return parse_time(str(duration).removesuffix("s"), location)
