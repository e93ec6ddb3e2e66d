"""Helpers shared by the timed-text writers."""

from collections.abc import Iterable, Iterator

from tonewise.runtime.types import Span
from tonewise.runtime.utils.text import replace_control_characters


def iterate_cues(spans: Iterable[Span]) -> Iterator[tuple[int, int, Span]]:
    """Yield (start_ms, end_ms, span), skipping spans of 0 ms and spans with neither emotion nor text."""
    for span in spans:
        start_ms, end_ms = round(span.start * 1000), round(span.end * 1000)
        if end_ms > start_ms and (span.emotion or span.text):
            yield start_ms, end_ms, span


def sort_spans(spans: Iterable[Span]) -> list[Span]:
    return sorted(spans, key=lambda span: span.start)


def collapse_whitespace(text: str) -> str:
    """Replace each run of whitespace and control characters with one space."""
    return " ".join(replace_control_characters(text, keep_surrogates=True).split())
