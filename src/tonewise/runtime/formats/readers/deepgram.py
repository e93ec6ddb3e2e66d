"""Deepgram's response for pre-recorded audio. Times are in seconds, and channels count from 0."""

from typing import Any

from tonewise.runtime.formats.readers._fields import parse_channel, parse_turn, resolve_channels
from tonewise.runtime.formats.readers._words import group_words
from tonewise.runtime.types import Turn


def parse_document(document: Any) -> list[Turn] | None:
    match document:
        case {"results": {"utterances": [_, *_] as utterances}}:
            turns = _parse_utterances(utterances)
        case {"results": {"channels": [*channels]}}:
            turns = [turn for index, channel in enumerate(channels) for turn in _parse_words(channel, index)]
        case [{"start": _, "transcript": _, "channel": _}, *_]:
            return resolve_channels(_parse_utterances(document))
        case _:
            return None
    return resolve_channels(turns, is_multichannel=len(document["results"].get("channels") or []) > 1)


def _parse_utterances(utterances: Any) -> list[Turn]:
    return [
        _parse_item(item, item.get("transcript"), item.get("channel"), f"utterance {number}")
        for number, item in enumerate(utterances, 1)
    ]


def _parse_words(channel: dict[str, Any], channel_index: int) -> list[Turn]:
    return group_words(
        _parse_item(word, word.get("punctuated_word") or word["word"], channel_index, f"word {number}")
        for alternative in channel["alternatives"][:1]
        for number, word in enumerate(alternative["words"], 1)
    )


def _parse_item(item: dict[str, Any], text: object, channel: object, location: str) -> Turn:
    return parse_turn(
        item["start"],
        item["end"],
        location,
        speaker=item.get("speaker"),
        text=text,
        channel=parse_channel(channel, location),
    )
