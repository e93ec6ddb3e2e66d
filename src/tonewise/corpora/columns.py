"""Column aliases, and parsing of a table row into an utterance."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

from tonewise.corpora.file_index import FileIndex
from tonewise.corpora.labels import normalize_label
from tonewise.corpora.tables import Row
from tonewise.corpora.utterance import Skipped, Utterance
from tonewise.runtime.errors import InputError
from tonewise.runtime.utils.text import normalize_nfc

# Space-separated column names for each field, in order of precedence.
ALIASES_BY_FIELD = {
    "path": "path file_name filename file_path filepath audio_path audio_filepath audio_file wav_path "
    "file wav audio",
    "emotion": "emotion emotion_label emotions emo label labels class category",
    "speaker": "speaker speaker_id speakerid speaker_name spk spk_id spkid actor actor_id",
    "sex": "sex gender",
    "fold": "fold",
    "split": "split partition",
    "start": "start start_s start_sec start_seconds start_time begin offset",
    "end": "end end_s end_sec end_seconds end_time stop",
}
COLUMN_ALIASES = frozenset(" ".join(ALIASES_BY_FIELD.values()).split())

_SPLIT_ALIASES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "valid", "val", "dev", "devel", "development"], "validation"),
    **dict.fromkeys(["test", "testing", "eval", "evaluation"], "test"),
}
_SEX_ALIASES = {"f": "female", "w": "female", "woman": "female", "m": "male", "man": "male"}
_MISSING_VALUES = {"", "-", "na", "n/a", "#n/a", "nan", "nat", "null", "none"}
_THOUSANDS_SEPARATOR_PATTERN = re.compile(r"^(\d{1,3})(?:\s(?=\d{3})|,(?=\d{3}\.)|\.(?=\d{3},))")
_TIME_PATTERN = re.compile(
    r"(?:(\d+) days? )?(?:(?:(\d+):)?(\d+):)?((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d\d?)?)(?: ?s)?", re.I
)
_TIME_UNITS_S = (86400, 3600, 60, 1)


def match_columns(columns: Collection[str]) -> dict[str, str]:
    """Map each field to the column that contains it. Fields without a column are omitted."""
    matches = {
        field: next((alias for alias in aliases.split() if alias in columns), "")
        for field, aliases in ALIASES_BY_FIELD.items()
    }
    matches["path"] = matches["path"] or next((name for name in columns if name.endswith("_file_name")), "")
    return {field: column for field, column in matches.items() if column}


def parse_row(
    row: Row, column_by_field: dict[str, str], index: FileIndex, base_directory: Path
) -> Utterance | Skipped:
    """`column_by_field` comes from `match_columns`. Relative paths are resolved against `base_directory`."""
    extra = dict(row.cells)
    values = {field: extra.pop(column) for field, column in column_by_field.items() if column in extra}
    if row.error_message or "path" not in values:
        return Skipped(row.location, row.error_message or "no path")
    try:
        start_s, end_s = _parse_time_range(row, column_by_field)
    except ValueError as error:
        return Skipped(row.location, str(error))
    split = normalize_split(values.get("split", ""))
    if split is None and _normalize_value(values.get("split")):
        extra["split"] = values["split"]
    emotion, speaker = values.get("emotion", ""), values.get("speaker")
    # Not missing values here: "None" can be a class name, and "NA" a speaker's initials.
    return Utterance(
        index.resolve_path(base_directory, values["path"]),
        normalize_label(emotion if emotion.lower() == "none" else _normalize_value(emotion) or ""),
        speaker=speaker if speaker == "NA" else _normalize_value(speaker),
        start=start_s,
        end=end_s,
        sex=normalize_sex(values.get("sex")),
        fold=_normalize_value(values.get("fold")),
        split=split,
        extra=extra,
    )


def normalize_sex(text: str | None) -> str | None:
    sex = _normalize_value(text)
    return sex and _SEX_ALIASES.get(sex.lower(), sex.lower())


def normalize_split(text: str) -> str | None:
    return _SPLIT_ALIASES.get(text.lower())


def find_split(names: Iterable[str]) -> str | None:
    """Return the split of the first name that is a split alias."""
    return next(filter(None, map(normalize_split, names)), None)


def select_list_files(index: FileIndex, paths: list[Path]) -> dict[Path, str | None]:
    """Map the least nested `paths` to their splits. Multiple files must be distinct splits of one corpus."""
    min_depth = min((len(path.parts) for path in paths), default=0)
    split_by_path = {
        path: find_split(re.findall("[A-Za-z]+", f"{path.stem} {path.parent.name}"))
        for path in paths
        if len(path.parts) == min_depth
    }
    if len(split_by_path) <= 1:
        return dict.fromkeys(split_by_path)
    if None in split_by_path.values() or len(set(split_by_path.values())) < len(split_by_path):
        examples = ", ".join(index.format_path(path) for path in list(split_by_path)[:5])
        raise InputError(
            f"{index.root}: contains {len(split_by_path)} clip lists ({examples}); pass the path of one"
        )
    return split_by_path


def _parse_time_range(row: Row, column_by_field: dict[str, str]) -> tuple[float | None, float | None]:
    start_s = _parse_seconds(row, column_by_field.get("start"))
    end_s = _parse_seconds(row, column_by_field.get("end"))
    if start_s is not None and end_s is None and (duration_s := _parse_seconds(row, "duration")):
        end_s = start_s + duration_s
    # These messages omit the values, because `tonewise corpus` groups skipped rows by message.
    if end_s is not None and start_s is None:
        raise ValueError("end is set but start is missing")
    if end_s is not None and start_s is not None and end_s <= start_s:
        raise ValueError("end must be greater than start")
    return start_s, end_s


def _parse_seconds(row: Row, column: str | None) -> float | None:
    """Accept `90.5`, `90,5`, `1,234.5`, `1:30.5` and pandas' `0 days 00:01:30.5`."""
    if not (text := _normalize_value(row.cells.get(column or ""))):
        return None
    if not row.decimal_comma and re.fullmatch(r"[1-9]\d?,\d{3}", text):
        raise ValueError(
            f"{column}={text!r} is ambiguous (decimal or thousands separator); write seconds, such as 1.5"
        )
    if not (
        match := _TIME_PATTERN.fullmatch(_THOUSANDS_SEPARATOR_PATTERN.sub(r"\1", text).replace(",", "."))
    ):
        raise ValueError(f"{column}={text!r} is not a time; write seconds, such as 1.5")
    return sum(float(part or 0) * unit_s for part, unit_s in zip(match.groups(), _TIME_UNITS_S, strict=True))


def _normalize_value(text: str | None) -> str | None:
    if text is None or text.lower() in _MISSING_VALUES:
        return None
    # pandas writes an integer column that has missing values as 1.0, 2.0, ...
    return re.sub(r"^(\d+)\.0$", r"\1", normalize_nfc(text))
