"""AWS Transcribe: batch transcription in seconds, and Call Analytics in milliseconds."""

from bisect import bisect_right
from dataclasses import replace
from typing import Any

from tonewise.runtime.formats.readers._fields import (
    MILLISECONDS_PER_SECOND,
    parse_channel,
    parse_turn,
    resolve_channels,
)
from tonewise.runtime.formats.readers._words import group_words
from tonewise.runtime.types import Turn

_RESULT_KEYS = {"audio_segments", "channel_labels", "items", "speaker_labels"}


def parse_document(document: Any) -> list[Turn] | None:
    match document:
        case {"results": dict(results)} if _RESULT_KEYS & results.keys():
            return resolve_channels(
                _parse_results(results), is_multichannel=bool(results.get("channel_labels"))
            )
        case {"transcript": [{"begin_offset_millis": _}, *_]}:
            return [
                parse_turn(
                    item["begin_offset_millis"],
                    item["end_offset_millis"],
                    f"Transcript entry {number}",
                    speaker=item.get("participant_role", item.get("participant_id")),
                    text=item.get("content"),
                    units_per_second=MILLISECONDS_PER_SECOND,
                )
                for number, item in enumerate(document["transcript"], 1)
            ]
    return None


def _parse_results(results: dict[str, Any]) -> list[Turn]:
    segments = _parse_segments(results.get("audio_segments") or [], "audio segment")
    channels = (results.get("channel_labels") or {}).get("channels")
    speaker_labels = results.get("speaker_labels")
    if segments and not (
        (channels and segments[0].channel is None) or (speaker_labels and segments[0].speaker is None)
    ):
        return segments
    words = [word for channel in channels or [results] for word in _parse_words(channel)]
    if not isinstance(speaker_labels, dict):
        return group_words(words) or segments
    # In older transcripts, only these segments have speakers.
    speaker_segments = _parse_segments(speaker_labels.get("segments") or [], "speaker segment")
    speaker_segments.sort(key=lambda segment: segment.start)
    return (
        group_words(_assign_speaker(word, speaker_segments) for word in words) or speaker_segments or segments
    )


def _assign_speaker(word: Turn, speaker_segments: list[Turn]) -> Turn:
    if word.speaker or not speaker_segments:
        return word
    index = max(0, bisect_right(speaker_segments, word.start, key=lambda segment: segment.start) - 1)
    return replace(word, speaker=speaker_segments[index].speaker)


def _parse_segments(segments: list[Any], name: str) -> list[Turn]:
    return [
        _parse_item(segment, segment.get("transcript"), f"{name} {number}")
        for number, segment in enumerate(segments, 1)
    ]


def _parse_words(channel: dict[str, Any]) -> list[Turn]:
    words: list[Turn] = []
    for number, item in enumerate(channel.get("items") or [], 1):
        content = item["alternatives"][0]["content"]
        if item.get("type") != "punctuation":
            item = {"channel_label": channel.get("channel_label")} | item
            words.append(_parse_item(item, content, f"item {number}"))
        elif words:  # Punctuation has no timestamps.
            words[-1] = replace(words[-1], text=f"{words[-1].text or ''}{content}")
    return words


def _parse_item(item: dict[str, Any], text: object, location: str) -> Turn:
    channel_label = item.get("channel_label")
    return parse_turn(
        item["start_time"],
        item["end_time"],
        location,
        speaker=item.get("speaker_label"),
        text=text,
        channel=parse_channel(channel_label and channel_label.removeprefix("ch_"), location),
    )
