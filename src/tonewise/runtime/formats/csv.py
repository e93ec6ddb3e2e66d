"""CSV writer, with one column per class."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence

from tonewise.runtime.inference.analysis import Analysis
from tonewise.runtime.inference.summary import PEAK_SEGMENT_COUNT, Summary
from tonewise.runtime.types import DIMENSIONS
from tonewise.runtime.utils.text import replace_control_characters

# Matches where a spreadsheet would start a formula. Many locales also split at semicolons, quoted or not.
_FORMULA_START = re.compile(r"^(?=[\t\r])|(?:^|(?<=[;\t]))(?=\s*[=+\-@\uff1d\uff0b\uff0d\uff20])")


def format_spans(analyses: Iterable[Analysis], labels: Sequence[str]) -> Iterator[str]:
    columns = ["file", "start", "end", "channel", "speaker", "emotion", "confidence", "uncertain"]
    last_columns = ["text", *DIMENSIONS]  # Append new columns here: readers may select by position.
    yield format_csv_row(*columns, *(f"p_{label}" for label in labels), *last_columns)
    for analysis in analyses:
        for span in analysis.spans:
            cells = (getattr(span, column) for column in columns)
            last_cells = (getattr(span, column) for column in last_columns)
            yield format_csv_row(*cells, *map(span.probabilities.get, labels), *last_cells)


def format_summary(summaries: Sequence[Summary], labels: Sequence[str]) -> Iterator[str]:
    columns = ["file", "channel", "speaker", "duration", "speech", "sort", "strength"]
    peak_keys = ["start", "end", "strength"]
    peak_columns = [f"moment{rank + 1}_{key}" for rank in range(PEAK_SEGMENT_COUNT) for key in peak_keys]
    yield format_csv_row(*columns, *(f"share_{label}" for label in labels), *peak_columns)
    for summary in summaries:
        record = summary.to_dict()
        fractions = (record["shares"].get(label, 0.0) for label in labels)
        peak_cells = [segment[key] for segment in record["moments"] for key in peak_keys]
        padding = [None] * (len(peak_columns) - len(peak_cells))
        yield format_csv_row(*map(record.get, columns), *fractions, *peak_cells, *padding)


def format_csv_row(*cells: object) -> str:
    buffer = io.StringIO()
    # With the default CRLF terminator, the writer quotes cells that contain either CR or LF.
    csv.writer(buffer).writerow(map(_format_cell, cells))
    return buffer.getvalue().removesuffix("\r\n") + "\n"


def escape_formula(cell: str) -> str:
    """Prevent formula injection: a spreadsheet must not evaluate `cell`."""
    return cell if cell == "-" else _FORMULA_START.sub("'", cell)


def _format_cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        return escape_formula(replace_control_characters(value, keep="\t\r\n", keep_surrogates=True))
    return value
