"""EmoBox: `data/NAME/` with `label_map.json`, `NAME.jsonl` and `fold_K/NAME_test_fold_K.jsonl`."""

import json
import re
from pathlib import Path

from tonewise.corpora.columns import COLUMN_ALIASES, match_columns, parse_row, select_list_files
from tonewise.corpora.file_index import FileIndex, fold_case
from tonewise.corpora.layout import Entry, ParsedCorpus
from tonewise.corpora.tables import Row, read_table
from tonewise.runtime.errors import InputError
from tonewise.runtime.utils.files import read_text

_LABEL_MAP_FILENAME = "label_map.json"
# The underscore before K excludes the stale `_fold1` files in the same directory.
_FOLD_FILENAME_PATTERN = re.compile(r"[^.].*_(?P<split>train|valid|test)_fold_(?P<fold>\d+)\.jsonl")
_COLUMN_BY_FIELD = match_columns(["wav", "emo", "speaker", "start_time", "end_time", "fold", "split"])


def parse_corpus(index: FileIndex) -> ParsedCorpus | None:
    list_paths = index.find_files(r".*\.jsonl")
    candidates = {parent / _LABEL_MAP_FILENAME for path in list_paths for parent in path.parents[:2]}
    label_map_path = next(iter(select_list_files(index, sorted(filter(Path.is_file, candidates)))), None)
    if label_map_path is None:
        return None
    directory = label_map_path.parent
    fold_lists = {
        path: match
        for path in sorted(directory.glob("fold_*/*"))
        if (match := _FOLD_FILENAME_PATTERN.fullmatch(path.name))
    }
    main_lists = [path for path in list_paths if path.parent == directory or not index.is_directory]
    rows_by_path = {path: list(read_table(path, COLUMN_ALIASES).rows) for path in [*main_lists, *fold_lists]}
    row_by_key = {
        _get_row_key(row): row
        for path in main_lists or fold_lists
        for row in rows_by_path[path]
        if "wav" in row.cells
    }
    if not any("emo" in row.cells for row in row_by_key.values()):
        return None

    # With multiple folds, a clip belongs to the fold that tests it. A single fold defines splits instead.
    has_multiple_folds = len({match["fold"] for match in fold_lists.values()}) > 1
    partition_field = "fold" if has_multiple_folds else "split"
    partition_by_key = {
        _get_row_key(row): {partition_field: match[partition_field]}
        for path, match in fold_lists.items()
        for row in rows_by_path[path]
        if match["split"] == "test" or not has_multiple_folds
    }
    label_map = _read_label_map(label_map_path)
    base_directory = index.find_base_directory(directory, (row.cells["wav"] for row in row_by_key.values()))
    entries: list[Entry] = []
    for key, row in row_by_key.items():
        raw_label, error_message = row.cells.get("emo", ""), None
        label = label_map.get(fold_case(raw_label))
        if row.cells.get("type", "raw") != "raw":
            error_message = f"type={row.cells['type']!r} lists features, not audio; expected 'raw'"
        elif label is None:
            error_message = f"{_LABEL_MAP_FILENAME} has no label {raw_label!r}"
        cells = {**row.cells, **partition_by_key.get(key, {}), "emo": label or ""}
        entries.append(
            parse_row(Row(row.location, cells, error_message), _COLUMN_BY_FIELD, index, base_directory)
        )
    return ParsedCorpus("EmoBox", directory.name, entries, speakers_from_filenames=True)


def _get_row_key(row: Row) -> tuple[str | None, ...]:
    return tuple(row.cells.get(column) for column in ("key", "wav", "start_time"))


def _read_label_map(path: Path) -> dict[str, str]:
    """Keys are case-folded, because a map can have `Neutral` where its rows have `neutral`."""
    try:
        return {fold_case(raw_label): str(label) for raw_label, label in json.loads(read_text(path)).items()}
    except (ValueError, AttributeError) as error:
        raise InputError(f"{path}: expected a JSON object that maps raw labels to classes") from error
