"""Kaldi data directories: `wav.scp` and `utt2emo`, and optionally `utt2spk`, `segments` and `spk2gender`."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tonewise.corpora.columns import ALIASES_BY_FIELD, parse_row, select_list_files
from tonewise.corpora.file_index import FileIndex
from tonewise.corpora.layout import Entry, ParsedCorpus
from tonewise.corpora.tables import Row, read_lines
from tonewise.corpora.utterance import Skipped
from tonewise.runtime.errors import InputError
from tonewise.runtime.utils.text import normalize_nfc

_EXTENDED_FILENAME_PATTERN = re.compile(r"\||^-$|:\d+(\[.*\])?$")  # A command, stdin or an archive offset.
_EXTENDED_FILENAME_REASON = (
    "a command, pipe or archive, which is never run; write the audio to a file and list its path"
)
_COLUMN_BY_FIELD = {field: field for field in ALIASES_BY_FIELD}


class _Record(NamedTuple):
    location: str
    value: str


def parse_corpus(index: FileIndex) -> ParsedCorpus | None:
    split_by_path = select_list_files(index, index.find_files(r"wav\.scp"))
    if not split_by_path:
        return None
    entries = [
        entry for path, split in split_by_path.items() for entry in _parse_data_directory(index, path, split)
    ]
    return ParsedCorpus(
        "Kaldi", Path(os.path.commonpath([path.parent for path in split_by_path])).name, entries
    )


def _parse_data_directory(index: FileIndex, scp_path: Path, split: str | None) -> Iterator[Entry]:
    directory = scp_path.parent
    if not (directory / "utt2emo").is_file():
        raise InputError(
            f"{directory}: contains wav.scp but no utt2emo; add one `UTTERANCE EMOTION` line per clip"
        )
    recordings, segments = _read_records(index, scp_path), _read_records(index, directory / "segments")
    emotions, speakers, sexes = (
        {key: record.value for key, record in _read_records(index, directory / filename).items()}
        for filename in ("utt2emo", "utt2spk", "spk2gender")
    )
    # By Kaldi's convention, an identity mapping means that the speakers are unknown.
    if all(utterance_id == speaker for utterance_id, speaker in speakers.items()):
        speakers = {}
    base_directory = index.find_base_directory(directory, (record.value for record in recordings.values()))
    for utterance_id, (location, value) in (segments or recordings).items():
        recording_id, *times = (value.split() or [""]) if segments else [utterance_id]
        recording = recordings.get(recording_id)
        if recording is None or (segments and len(times) != 2):
            yield Skipped(location, "expected `UTTERANCE RECORDING START END`, with a recording from wav.scp")
        elif _EXTENDED_FILENAME_PATTERN.search(recording.value):
            yield Skipped(recording.location, _EXTENDED_FILENAME_REASON)
        else:
            start, end = times or ("", "")
            cells = {
                "id": utterance_id,
                "path": recording.value,
                "emotion": emotions.get(utterance_id),
                "speaker": speakers.get(utterance_id),
                "sex": sexes.get(speakers.get(utterance_id, "")),
                "split": split,
                "start": start,
                "end": None if end == "-1" else end,
            }
            row = Row(location, {column: text for column, text in cells.items() if text})
            yield parse_row(row, _COLUMN_BY_FIELD, index, base_directory)
    for utterance_id in sorted(emotions.keys() - (segments or recordings).keys()):
        yield Skipped(utterance_id, "listed in utt2emo, but has no audio")


def _read_records(index: FileIndex, path: Path) -> dict[str, _Record]:
    """Read `KEY VALUE` lines. A value, such as a path or a label, may contain spaces."""
    records: dict[str, _Record] = {}
    for location, line in read_lines(path) if path.is_file() else ():
        key, *remainder = normalize_nfc(line).split(maxsplit=1)
        record = _Record(index.format_path(path.parent / location), "".join(remainder))
        if records.setdefault(key, record).value != record.value:
            raise InputError(
                f"{path.parent / location}: duplicate key {key} with different values; delete one"
            )
    return records
