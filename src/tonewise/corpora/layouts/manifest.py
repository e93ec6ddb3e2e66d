"""Manifests: tables with one row per clip, including Hugging Face audiofolder `metadata` files."""

import os
import re
from dataclasses import replace
from pathlib import Path

from tonewise.corpora.columns import COLUMN_ALIASES, match_columns, parse_row, select_list_files
from tonewise.corpora.file_index import FileIndex
from tonewise.corpora.labels import is_standard_label
from tonewise.corpora.layout import Entry, ParsedCorpus
from tonewise.corpora.tables import SPREADSHEET_SUFFIXES, Row, read_table
from tonewise.corpora.utterance import Skipped, Utterance
from tonewise.runtime.errors import InputError

# Prediction files also have path and emotion columns, and are often saved next to the audio.
_PREDICTION_COLUMNS = {"uncertain", "predicted", "prediction"}
_REQUIRED_FIELDS = ("path", "emotion")
_MAX_SEARCH_DEPTH = 2  # Directories below the root.
# In order of priority. A text table precedes the spreadsheet that it may have been exported from.
_MANIFEST_NAME_PATTERNS = (
    r"manifest\.(csv|tsv|jsonl|parquet)",
    r"metadata\.(csv|tsv|jsonl|parquet)",
    r"manifest\.(xlsx?|ods)",
)


def parse_named_manifest(index: FileIndex) -> ParsedCorpus | None:
    """Parse a table named `manifest` or `metadata`. If it is invalid, raise instead of falling back."""
    for name_pattern in _MANIFEST_NAME_PATTERNS:
        if paths := index.find_files(name_pattern):
            return _parse_manifests(index, paths)
    return None


def parse_any_table(index: FileIndex) -> ParsedCorpus | None:
    """Parse the file that was passed directly, or a table with paths and labels near the root."""
    if not index.is_directory:
        if index.audio_files:
            raise InputError(
                f"{index.audio_files[0]}: an audio file, not a corpus; pass a directory or a manifest"
            )
        return _parse_manifests(index, index.files)
    manifest_paths, unreadable_tables = [], []
    for path in index.find_files(r".*\.(csv|tsv|jsonl|xlsx?|ods)"):
        if len(path.parent.relative_to(index.root).parts) > _MAX_SEARCH_DEPTH:
            continue
        try:
            if _is_manifest(read_table(path, COLUMN_ALIASES, _is_manifest).columns):
                manifest_paths.append(path)
        except (InputError, OSError) as error:
            reason = str(error).removeprefix(str(path)).lstrip(": ")
            unreadable_tables.append(Skipped(index.format_path(path), reason))
    if manifest_paths:
        text_paths = [path for path in manifest_paths if path.suffix.lower() not in SPREADSHEET_SUFFIXES]
        return _parse_manifests(index, text_paths or manifest_paths)
    index.unreadable_paths.extend(unreadable_tables)
    return None


def _is_manifest(columns: list[str]) -> bool:
    return match_columns(columns).keys() >= set(_REQUIRED_FIELDS) and _PREDICTION_COLUMNS.isdisjoint(columns)


def _parse_manifests(index: FileIndex, paths: list[Path]) -> ParsedCorpus:
    entries: list[Entry] = []
    notes = []
    split_by_path = select_list_files(index, paths)
    for path, split in split_by_path.items():
        table = read_table(path, COLUMN_ALIASES, _is_manifest)
        rows, column_by_field = list(table.rows), match_columns(table.columns)
        if "path" in column_by_field and "emotion" not in column_by_field:
            unmatched_columns = [column for column in table.columns if column not in column_by_field.values()]
            if label_column := _infer_label_column(unmatched_columns, rows):
                column_by_field["emotion"] = label_column
                notes.append(
                    f"the labels in {index.format_path(path)} are read from its column {label_column}"
                )
        _validate_header(path, table.columns, column_by_field)
        for row in rows:
            if split:
                row = replace(row, location=index.format_path(path.parent / row.location))
            entry = parse_row(row, column_by_field, index, path.parent)
            if split and isinstance(entry, Utterance):
                entry = replace(entry, split=entry.split or split)
            entries.append(entry)
    first_path = next(iter(split_by_path))
    layout = "Hugging Face audiofolder" if first_path.stem.lower() == "metadata" else "manifest"
    name = Path(os.path.commonpath([path.parent for path in split_by_path])).name
    return ParsedCorpus(layout, name, entries, notes)


def _infer_label_column(columns: list[str], rows: list[Row]) -> str | None:
    """Return the only column of mostly standard labels, or else a sole column whose values repeat."""
    values = {column: {row.cells.get(column, "") for row in rows} for column in columns}
    candidates = [
        column for column in columns if 2 * sum(map(is_standard_label, values[column])) > len(values[column])
    ]
    if not candidates and len(columns) == 1 and 1 < len(values[columns[0]]) <= len(rows) / 2:
        candidates = columns
    return candidates[0] if len(candidates) == 1 else None


def _validate_header(path: Path, columns: list[str], column_by_field: dict[str, str]) -> None:
    if missing_fields := [field for field in _REQUIRED_FIELDS if field not in column_by_field]:
        detail = f"its columns are {', '.join(columns)[:200]}" if columns else "it is empty"
        raise InputError(
            f"{path}: no column named {' or '.join(missing_fields)} ({detail}); add or rename one"
        )
    for column in columns:
        match = re.fullmatch(r"(start|end)_(time_)?(ms|samples?|frames?)", column)
        if match and match[1] not in column_by_field:
            raise InputError(f"{path}: column {column} is not in seconds; provide start and end in seconds")
