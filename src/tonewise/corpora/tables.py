"""CSV, spreadsheet, JSON Lines and Parquet readers that yield rows of text."""

import csv
import io
import json
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import date, time, timedelta
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tonewise.runtime.errors import InputError
from tonewise.runtime.utils.files import read_text

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

MAX_TABLE_BYTES = 2**30
SPREADSHEET_SUFFIXES = {".xlsx", ".xls", ".ods"}
_HEADER_SEARCH_LINES = 50


@dataclass(frozen=True)
class Row:
    location: str  # For messages, such as "manifest.csv line 3".
    cells: dict[str, str]  # Keyed by normalized column name. Empty cells are omitted.
    error_message: str | None = None
    decimal_comma: bool = False  # Locales that write 1,5 use a delimiter other than the comma.


@dataclass(frozen=True)
class Table:
    columns: list[str]
    rows: Iterator[Row]


def read_table(
    path: Path,
    expected_columns: Collection[str],
    is_complete_header: Callable[[list[str]], bool] = lambda columns: False,
) -> Table:
    """Read a table. `expected_columns` is used to detect the header, the delimiter and the sheet.

    A spreadsheet is rejected if several sheets have columns that satisfy `is_complete_header`.
    """
    suffix = path.suffix.lower()
    if (size_bytes := path.stat().st_size) > MAX_TABLE_BYTES:
        raise InputError(
            f"{path}: a table must be at most {MAX_TABLE_BYTES // 2**30} GiB, got {size_bytes:,} bytes"
        )
    if suffix in SPREADSHEET_SUFFIXES:
        return _read_spreadsheet(path, expected_columns, is_complete_header)
    if suffix not in {".jsonl", ".parquet"}:
        return _read_csv(path, expected_columns)
    records = _read_json_lines(path) if suffix == ".jsonl" else _read_parquet(path)
    rows = [Row(location, _format_cells(record)) for location, record in records]
    return Table(list(dict.fromkeys(chain.from_iterable(row.cells for row in rows))), iter(rows))


def read_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Yield (location, stripped line) for each non-blank line."""
    for line_number, line in enumerate(read_text(path).split("\n"), 1):
        if line := line.strip():
            yield f"{path.name} line {line_number}", line


def normalize_column_name(name: object) -> str:
    return re.sub(r"\W+", "_", str(name).lower()).strip("_")


def _read_csv(path: Path, expected_columns: Collection[str]) -> Table:
    lines = io.StringIO(read_text(path))
    header_index, delimiter = _detect_header(lines, expected_columns)
    lines.seek(0)
    records = _parse_records(path, lines, header_index, delimiter)
    return _build_table(path, records, expected_columns, delimiter)


def _read_spreadsheet(
    path: Path, expected_columns: Collection[str], is_complete_header: Callable[[list[str]], bool]
) -> Table:
    """Read the visible sheet whose header matches the most `expected_columns`."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    has_merged_cells = path.suffix.lower() != ".ods"  # calamine does not report them for this format.
    try:
        with (
            path.open("rb") as stream,
            CalamineWorkbook.from_filelike(stream) as workbook,
        ):
            sheets = {
                sheet.name: _read_sheet(
                    workbook.get_sheet_by_name(sheet.name, load_merged_cells=has_merged_cells),
                    has_merged_cells,
                )
                for sheet in workbook.sheets_metadata
                if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
            }
    except CalamineError as error:
        raise InputError(f"{path}: not a readable spreadsheet ({error})") from error
    header_scores = {
        (name, index): (
            is_complete_header([normalize_column_name(cell) for cell in cells]),
            _count_matches(cells, expected_columns),
        )
        for name, rows in sheets.items()
        for index, cells in enumerate(rows[:_HEADER_SEARCH_LINES])
    }
    sheet_name, header_index = max(header_scores, key=header_scores.__getitem__, default=("", 0))
    # Reading only one of several clip lists, such as train and test, would lose clips silently.
    names = list(dict.fromkeys(name for (name, _), (is_complete, _) in header_scores.items() if is_complete))
    if len(names) > 1:
        raise InputError(f"{path}: the sheets {', '.join(names)[:200]} all list clips; merge them into one")
    records = (
        (row_number, [_unescape_cell(_format_spreadsheet_cell(cell)) for cell in cells])
        for row_number, cells in enumerate(sheets.get(sheet_name, [])[header_index:], header_index + 1)
    )
    return _build_table(path, records, expected_columns, delimiter=None)


def _read_sheet(sheet: "CalamineSheet", has_merged_cells: bool) -> list[list[Any]]:
    """Return the rows. A cell that is merged across rows, such as their speaker, is repeated in each."""
    rows = sheet.to_python(skip_empty_area=False)
    for (first_row, column), (last_row, _) in sheet.merged_cell_ranges if has_merged_cells else []:
        for row in rows[first_row + 1 : last_row + 1]:
            row[column : column + 1] = rows[first_row][column : column + 1]
    return rows


def _format_spreadsheet_cell(value: object) -> str:
    match value:
        case float() if value.is_integer():  # Every number is stored as a float, including speaker 3.
            return str(int(value))
        case date() | time():
            return str(value)
    return _format_value(value)


def _build_table(
    path: Path,
    records: Iterator[tuple[int, list[str]]],
    expected_columns: Collection[str],
    delimiter: str | None,
) -> Table:
    """`records` are (line number, cells), starting with the header. A spreadsheet has no `delimiter`."""
    columns = [normalize_column_name(cell) for cell in next(records, (0, []))[1]]
    if duplicates := [name for name in expected_columns if columns.count(name) > 1]:
        raise InputError(f"{path}: duplicate column {min(duplicates)}; rename or delete one")
    overflow_message = f"more cells than header columns; quote any value that contains {delimiter!r}"

    def generate_rows() -> Iterator[Row]:
        for line_number, cells in records:
            is_header = all(cell.lower() == name for cell, name in zip(cells, columns, strict=False))
            if any(cells) and not is_header:
                yield Row(
                    f"{path.name} {'line' if delimiter else 'row'} {line_number}",
                    {name: cell for name, cell in zip(columns, cells, strict=False) if name and cell},
                    overflow_message if any(cells[len(columns) :]) else None,
                    decimal_comma=delimiter not in (",", None),
                )

    return Table([name for name in columns if name], generate_rows())


def _detect_header(lines: Iterable[str], expected_columns: Collection[str]) -> tuple[int, str]:
    """Return the line index and the delimiter that match the most expected columns."""
    match_counts = {
        (index, delimiter): _count_matches(line.split(delimiter), expected_columns)
        for index, line in enumerate(islice(lines, _HEADER_SEARCH_LINES))
        for delimiter in ",;\t|"
    }
    return max(match_counts, key=match_counts.__getitem__, default=(0, ","))


def _count_matches(cells: Iterable[object], expected_columns: Collection[str]) -> int:
    return len({normalize_column_name(cell) for cell in cells}.intersection(expected_columns))


def _parse_records(
    path: Path, lines: Iterable[str], header_index: int, delimiter: str
) -> Iterator[tuple[int, list[str]]]:
    # Without strict=True, an unterminated quote would merge all following rows into one cell.
    reader = csv.reader(
        islice(lines, header_index, None), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    line_number = header_index + 1
    try:
        for cells in reader:
            yield line_number, [_unescape_cell(cell.strip()) for cell in cells]
            line_number = header_index + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path} line {line_number}: invalid CSV quoting ({error})") from error


def _unescape_cell(cell: str) -> str:
    """Unwrap `="03"` and `'03`, the spreadsheet escapes that preserve a leading zero."""
    return re.sub(r'^="(.*)"$|^\'(\d+)$', r"\1\2", cell) if cell.startswith(("=", "'")) else cell


def _read_json_lines(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    for location, line in read_lines(path):
        try:
            yield location, {**json.loads(line)}
        except (ValueError, TypeError, RecursionError) as error:
            raise InputError(
                f"{path.parent / location}: not a JSON object; write one object per line"
            ) from error


def _read_parquet(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    import pyarrow as pa
    from pyarrow import parquet

    try:
        with path.open("rb") as stream:
            file = parquet.ParquetFile(stream)
            table = file.read(
                [column.name for column in file.schema_arrow if not pa.types.is_nested(column.type)]
            )
        # timedelta has microsecond resolution, so nanosecond durations need a cast.
        schema = pa.schema(
            column.with_type(pa.duration("us")) if pa.types.is_duration(column.type) else column
            for column in table.schema
        )
        records = table.cast(schema, safe=False).to_pylist()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path}: not a readable Parquet file") from error
    return ((f"{path.name} row {row_number}", record) for row_number, record in enumerate(records, 1))


def _format_cells(record: dict[str, Any]) -> dict[str, str]:
    return {
        normalize_column_name(name): text for name, value in record.items() if (text := _format_value(value))
    }


def _format_value(value: object) -> str:
    match value:
        case timedelta():
            return str(value.total_seconds())
        case float():
            return "" if math.isnan(value) else str(value)
        case str() | int():
            return str(value).strip()
        case [element]:
            return _format_value(element)
    return ""
