"""Audacity label track writer."""

from collections.abc import Iterable, Iterator, Sequence

from tonewise.runtime.formats._cues import collapse_whitespace, iterate_cues, sort_spans
from tonewise.runtime.inference.analysis import Analysis, TrackId


def format_spans(analyses: Iterable[Analysis], labels: Sequence[str]) -> Iterator[str]:
    [analysis] = analyses
    for start_ms, end_ms, span in iterate_cues(sort_spans(analysis.spans)):
        label = ": ".join(filter(None, [str(TrackId(span.channel, span.speaker)), span.emotion, span.text]))
        yield f"{start_ms / 1000:.6f}\t{end_ms / 1000:.6f}\t{collapse_whitespace(label)}\n"
