"""audEERING's audformat: `db.yaml` and its CSV or Parquet tables. Pickled tables are never opened."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from tonewise.corpora.columns import (
    COLUMN_ALIASES,
    match_columns,
    normalize_split,
    parse_row,
    select_list_files,
)
from tonewise.corpora.file_index import FileIndex
from tonewise.corpora.layout import Entry, ParsedCorpus, Subset, make_filter
from tonewise.corpora.tables import Row, normalize_column_name, read_table
from tonewise.runtime.errors import InputError
from tonewise.runtime.utils.files import read_text

_SPEAKER_FIELDS = ("speaker", "sex")
_FIXED_COLUMNS = {"path": "file", **{field: field for field in ("start", "end", "split", *_SPEAKER_FIELDS)}}


def parse_corpus(index: FileIndex) -> ParsedCorpus | None:
    header_path = next(iter(select_list_files(index, index.find_files(r"db\.yaml"))), None)
    if header_path is None:
        return None
    import yaml

    try:
        return _parse_database(index, header_path, yaml.safe_load(read_text(header_path)))
    except (yaml.YAMLError, AttributeError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{header_path}: not a valid audformat header") from error


def _parse_database(index: FileIndex, header_path: Path, header: dict[str, Any]) -> ParsedCorpus:
    columns_by_table = {name: _match_table_columns(table) for name, table in header["tables"].items()}
    rows_by_table = {
        name: _read_rows(header_path, name)
        for name, columns in columns_by_table.items()
        if columns.keys() & {"emotion", *_SPEAKER_FIELDS}
    }
    # Speaker metadata is often in a separate table, indexed by file or by segment.
    metadata_by_key: dict[tuple[str | None, ...], dict[str, str]] = {}
    for name, rows in rows_by_table.items():
        for row in rows:
            metadata = metadata_by_key.setdefault(_get_row_key(row), {})
            for field in _SPEAKER_FIELDS:
                if value := row.cells.get(columns_by_table[name].get(field, "")):
                    metadata[field] = value
    sex_by_speaker = _read_speaker_sexes(header_path, header)

    entries: list[Entry] = []
    tables_by_subset: dict[str, list[str]] = {}  # Tables whose names differ only in the split form a subset.
    for name, rows in rows_by_table.items():
        if "emotion" not in columns_by_table[name]:
            continue
        subset_name = ".".join(part for part in name.split(".") if not normalize_split(part)) or "emotion"
        tables_by_subset.setdefault(subset_name, []).append(name)
        split = header.get("splits", {}).get(header["tables"][name].get("split_id"), {}).get("type", "")
        column_by_field = _FIXED_COLUMNS | {"emotion": columns_by_table[name]["emotion"]}
        for row in rows:
            file_metadata = metadata_by_key.get((row.cells.get("file"), None, None), {})
            metadata = file_metadata | metadata_by_key[_get_row_key(row)]
            cells = {"sex": sex_by_speaker.get(metadata.get("speaker", ""), ""), **row.cells, **metadata}
            cells |= {"split": split if normalize_split(split) else "", "table": subset_name}
            entries.append(parse_row(replace(row, cells=cells), column_by_field, index, header_path.parent))
    if not tables_by_subset:
        raise InputError(f"{header_path}: no table has a column named emotion")
    return ParsedCorpus(
        "audformat",
        str(header.get("name") or header_path.parent.name),
        entries,
        subsets={
            name: _make_subset(name, tables_by_subset[name])
            for name in sorted(tables_by_subset, key=_rank_subset)
        },
        speakers_from_filenames=True,
    )


def _match_table_columns(table: dict[str, Any]) -> dict[str, str]:
    """Match each column by its name, or else by the name of its scheme."""
    columns = table.get("columns") or {}
    column_by_alias = {
        normalize_column_name((column or {}).get("scheme_id")): normalize_column_name(name)
        for name, column in columns.items()
    }
    column_by_alias |= {name: name for name in map(normalize_column_name, columns)}
    return {field: column_by_alias[alias] for field, alias in match_columns(column_by_alias).items()}


def _read_rows(header_path: Path, table_name: str) -> list[Row]:
    for suffix in ("parquet", "csv"):
        if (path := header_path.parent / f"db.{table_name}.{suffix}").is_file():
            return list(read_table(path, COLUMN_ALIASES).rows)
    raise InputError(
        f"{header_path}: table {table_name} has no CSV or Parquet file. A pickle is never opened, because it "
        "can execute code; save the database with storage_format='csv'"
    )


def _get_row_key(row: Row) -> tuple[str | None, ...]:
    return row.cells.get("file"), row.cells.get("start"), row.cells.get("end")


def _read_speaker_sexes(header_path: Path, header: dict[str, Any]) -> dict[str, str]:
    """The labels of the `speaker` scheme are either inline attributes or the name of a misc table."""
    speakers = header.get("schemes", {}).get("speaker", {}).get("labels")
    if isinstance(speakers, str):
        id_column = normalize_column_name(next(iter(header["misc_tables"][speakers]["levels"])))
        speakers = {row.cells.get(id_column): row.cells for row in _read_rows(header_path, speakers)}
    if not isinstance(speakers, dict):
        return {}
    return {
        str(speaker): str(attributes.get("sex", attributes.get("gender", "")))
        for speaker, attributes in speakers.items()
        if isinstance(attributes, dict)
    }


def _rank_subset(name: str) -> tuple[bool, bool, int]:
    """Sort key: gold-standard tables come first, because published scores use them."""
    return not name.startswith("emotion"), "gold_standard" not in name, len(name)


def _make_subset(name: str, table_names: list[str]) -> Subset:
    return Subset(
        f"from {', '.join(table_names)}", make_filter(lambda utterance: utterance.extra["table"] == name)
    )
