"""WebVTT subtitle writer."""

import html
from collections.abc import Iterable, Iterator, Sequence

from tonewise.runtime.formats._cues import collapse_whitespace, iterate_cues, sort_spans
from tonewise.runtime.inference.analysis import Analysis, TrackId


def format_spans(analyses: Iterable[Analysis], labels: Sequence[str]) -> Iterator[str]:
    [analysis] = analyses
    yield "WEBVTT\n"
    for start_ms, end_ms, span in iterate_cues(sort_spans(analysis.spans)):
        track_name = _escape_text(str(TrackId(span.channel, span.speaker)))
        voice_tag = track_name and f"<v {track_name}>"
        label = span.emotion and f"{span.emotion} ({span.confidence:.2f}{', uncertain' * span.uncertain})"
        text = "\n".join(filter(None, [_escape_text(label or ""), _escape_text(span.text or "")]))
        yield f"\n{_format_cue_time(start_ms)} --> {_format_cue_time(end_ms)}\n{voice_tag}{text}\n"


def _escape_text(text: str) -> str:
    return html.escape(collapse_whitespace(text), quote=False)


def _format_cue_time(ms: int) -> str:
    return f"{ms // 3_600_000:02}:{ms // 60_000 % 60:02}:{ms // 1000 % 60:02}.{ms % 1000:03}"
