"""JSON writer: one object whose only array contains the JSON Lines records."""

from collections.abc import Iterable, Iterator, Sequence

from tonewise.runtime.formats import jsonl
from tonewise.runtime.inference.analysis import Analysis
from tonewise.runtime.inference.summary import Summary


def format_spans(analyses: Iterable[Analysis], labels: Sequence[str]) -> Iterator[str]:
    return _wrap_records("spans", jsonl.format_spans(analyses, labels))


def format_summary(summaries: Sequence[Summary], labels: Sequence[str]) -> Iterator[str]:
    return _wrap_records("summary", jsonl.format_summary(summaries, labels))


def _wrap_records(key: str, lines: Iterator[str]) -> Iterator[str]:
    # Output lags by one line, because the last has no comma and every chunk must be a complete line.
    pending_line, separator = f'{{"{key}": [', ""
    for line in lines:
        yield f"{pending_line}{separator}\n"
        pending_line, separator = f"  {line.rstrip()}", ","
    yield f"{pending_line}\n]}}\n"
