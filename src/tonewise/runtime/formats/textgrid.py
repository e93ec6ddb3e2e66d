"""Praat TextGrid writer: per track, an emotion tier, and text, arousal and valence tiers if it has any."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

from tonewise.runtime.formats._cues import collapse_whitespace, iterate_cues
from tonewise.runtime.inference.analysis import Analysis, group_spans_by_track
from tonewise.runtime.types import DIMENSIONS, Span


class _Interval(NamedTuple):
    start_ms: int
    end_ms: int
    text: str = ""


def format_spans(analyses: Iterable[Analysis], labels: Sequence[str]) -> Iterator[str]:
    [analysis] = analyses
    spans = list(analysis.spans)
    total_ms = max(1, round(analysis.duration_s * 1000), *(end_ms for _, end_ms, _ in iterate_cues(spans)))
    named_tiers = []
    spans_by_track = group_spans_by_track(spans, analysis.channels)
    # Praat scripts select tiers by number, so the dimensions follow every track's emotion and text tiers.
    for fields in (("emotion", "text"), DIMENSIONS):
        for (track, track_spans), field in product(spans_by_track.items(), fields):
            if field != "emotion" and not any(_format_field(span, field) for span in track_spans):
                continue
            for tier_number, tier in enumerate(_build_tiers(track_spans, field, total_ms), 1):
                named_tiers.append((f"{track} {field} {tier_number if tier_number > 1 else ''}", tier))

    yield 'File type = "ooTextFile"\nObject class = "TextGrid"\n\n'
    yield f"{_format_bounds(0, total_ms, indent=0)}tiers? <exists>\nsize = {len(named_tiers)}\nitem []:\n"
    for tier_number, (name, tier) in enumerate(named_tiers, 1):
        yield f'    item [{tier_number}]:\n        class = "IntervalTier"\n'
        yield f"        name = {_quote_string(name)}\n"
        yield f"{_format_bounds(0, total_ms, indent=8)}        intervals: size = {len(tier)}\n"
        for interval_number, (start_ms, end_ms, text) in enumerate(tier, 1):
            bounds = _format_bounds(start_ms, end_ms, indent=12)
            yield f"        intervals [{interval_number}]:\n{bounds}"
            yield f"            text = {_quote_string(text)}\n"


def _build_tiers(spans: list[Span], field: str, total_ms: int) -> list[list[_Interval]]:
    """A tier allows neither gaps nor overlaps, so overlapping spans go to additional tiers."""
    tiers: list[list[_Interval]] = [[]]
    for start_ms, end_ms, span in iterate_cues(spans):
        if all(_get_end_ms(tier) > start_ms for tier in tiers):
            tiers.append([])
        tier = next(tier for tier in tiers if _get_end_ms(tier) <= start_ms)
        tier.append(_Interval(_get_end_ms(tier), start_ms))
        tier.append(_Interval(start_ms, end_ms, _format_field(span, field)))
    for tier in tiers:
        tier.append(_Interval(_get_end_ms(tier), total_ms))
    # Praat silently drops the interval that follows a zero-length one.
    return [[interval for interval in tier if interval.end_ms > interval.start_ms] for tier in tiers]


def _format_field(span: Span, field: str) -> str:
    value = getattr(span, field)
    return "" if value is None else f"{value:z.3f}" if field in DIMENSIONS else value


def _get_end_ms(tier: list[_Interval]) -> int:
    return tier[-1].end_ms if tier else 0


def _format_bounds(start_ms: int, end_ms: int, *, indent: int) -> str:
    return f"{' ' * indent}xmin = {start_ms / 1000}\n{' ' * indent}xmax = {end_ms / 1000}\n"


def _quote_string(text: str) -> str:
    return '"' + collapse_whitespace(text).replace('"', '""') + '"'
