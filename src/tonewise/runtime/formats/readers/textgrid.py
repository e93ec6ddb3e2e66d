"""Praat's TextGrid, in the long and the short text format."""

import re
from typing import Any

from tonewise.runtime.errors import InputError
from tonewise.runtime.formats.readers._fields import parse_turn
from tonewise.runtime.formats.readers._tiers import build_tier, extract_turns
from tonewise.runtime.types import Turn

_TIER_COUNT = re.compile(r"<exists>\s+(?:size ?= ?)?(\d{1,9})")
_INTERVAL_COUNT = re.compile(r'"IntervalTier"[ \t]*\n(?:.*\n){3}[^\d\n]*(\d{1,9})')
_EXPONENT_TIME = re.compile(r"(?<== )\d(?:\.\d+)?e-\d+(?= *$)", re.MULTILINE)


def parse_textgrid(text: str) -> list[Turn]:
    from praatio.utilities.errors import PraatioException
    from praatio.utilities.textgrid_io import parseTextgridStr

    # praatio rejects times such as 5e-05, which Praat writes, and ignores a last line without a newline.
    text = _EXPONENT_TIME.sub(lambda match: f"{float(match[0]):f}", text) + "\n"
    try:
        tiers = parseTextgridStr(text, includeEmptyIntervals=True)["tiers"]
    except (PraatioException, IndexError, ValueError) as error:
        raise InputError("invalid TextGrid; open it in Praat and save it as a text file") from error
    interval_tiers = [tier for tier in tiers if tier["class"] == "IntervalTier"]
    # praatio does not check the declared sizes, so it would return part of a truncated file.
    interval_counts = [len(tier["entries"]) for tier in interval_tiers]
    declared_counts = [int(count) for count in _INTERVAL_COUNT.findall(text)]
    declared_tier_count = sum(map(int, _TIER_COUNT.findall(text)))
    if (
        len(tiers) < declared_tier_count
        or len(declared_counts) < len(interval_counts)
        or sum(interval_counts) < sum(declared_counts)
    ):
        raise InputError(f"the TextGrid is truncated after {sum(interval_counts)} intervals")
    return extract_turns(build_tier(tier["name"], _parse_intervals(tier)) for tier in interval_tiers)


def _parse_intervals(tier: dict[str, Any]) -> list[Turn]:
    return [
        parse_turn(start, end, f"tier {tier['name']!r}, interval {number}", text=label)
        for number, (start, end, label) in enumerate(tier["entries"], 1)
        if label
    ]
