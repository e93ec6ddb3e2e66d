"""The registry of output formats. To add a format, write its module and add an entry to FORMATS."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from tonewise.runtime.formats import audacity, csv, html, json, jsonl, rttm, textgrid, vtt
from tonewise.runtime.inference.analysis import Analysis
from tonewise.runtime.inference.summary import Summary


@dataclass(frozen=True)
class OutputFormat:
    """Both writers take the results and the model's labels, and yield text incrementally."""

    suffix: str
    media_type: str
    format_spans: Callable[[Iterable[Analysis], Sequence[str]], Iterator[str]]
    format_summary: Callable[[Sequence[Summary], Sequence[str]], Iterator[str]] | None = None
    single_recording: bool = False  # The format cannot represent more than one recording per file.


FORMATS = {
    "json": OutputFormat(".json", "application/json", json.format_spans, json.format_summary),
    "jsonl": OutputFormat(".jsonl", "application/x-ndjson", jsonl.format_spans, jsonl.format_summary),
    "csv": OutputFormat(".csv", "text/csv", csv.format_spans, csv.format_summary),
    "rttm": OutputFormat(".rttm", "text/plain", rttm.format_spans),
    "textgrid": OutputFormat(".TextGrid", "text/plain", textgrid.format_spans, single_recording=True),
    "vtt": OutputFormat(".vtt", "text/vtt", vtt.format_spans, single_recording=True),
    "audacity": OutputFormat(".txt", "text/plain", audacity.format_spans, single_recording=True),
    "html": OutputFormat(".html", "text/html", html.format_spans),
}


def encode_utf8(text: str) -> bytes:
    """Encode `text`, escaping the lone surrogates that represent a file name's non-UTF-8 bytes."""
    return text.encode(errors="backslashreplace")
