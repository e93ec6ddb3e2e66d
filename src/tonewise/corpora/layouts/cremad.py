"""CREMA-D: `AudioWAV/1033_TIE_FEA_XX.wav`, with actor demographics and rater votes in two tables."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from tonewise.corpora.columns import normalize_sex
from tonewise.corpora.file_index import FileIndex
from tonewise.corpora.labels import normalize_label
from tonewise.corpora.layout import CorpusSpec, Entry, Subset
from tonewise.corpora.tables import read_table
from tonewise.corpora.utterance import Skipped, Utterance

# In older distributions, one filename ends in a single X.
_STEM_PATTERN = re.compile(r"(10\d\d)_([A-Z]{3})_(ANG|DIS|FEA|HAP|NEU|SAD)_(LO|MD|HI|XX?)")
_SILENT_STEM = "1076_MTI_SAD_XX"
# A tied vote, such as `A:F`, has no entry.
_EMOTION_BY_VOTE = {"A": "angry", "D": "disgusted", "F": "fearful", "H": "happy", "N": "neutral", "S": "sad"}


def _parse_path(path: Path) -> Utterance | None:
    if not (match := _STEM_PATTERN.fullmatch(path.stem)):
        return None
    speaker, sentence, emotion_code, level = match.groups()
    extra = {"sentence": sentence, "level": level.ljust(2, "X")}
    return Utterance(path, normalize_label(emotion_code), speaker, extra=extra)


def _add_annotations(index: FileIndex, utterances: list[Utterance]) -> Iterator[Entry]:
    demographics_by_speaker = _read_annotation_table(index, "VideoDemographics.csv", "actorid")
    votes_by_stem = _read_annotation_table(index, "processedResults/summaryTable.csv", "filename")
    for utterance in utterances:
        if utterance.path.stem == _SILENT_STEM:
            yield Skipped(index.format_path(utterance.path), "silent in the published corpus")
            continue
        demographics = demographics_by_speaker.get(str(utterance.speaker), {})
        vote = votes_by_stem.get(re.sub("_X$", "_XX", utterance.path.stem), {}).get("voicevote", "")
        extra = {**utterance.extra, "age": demographics.get("age"), "heard": _EMOTION_BY_VOTE.get(vote)}
        yield replace(
            utterance,
            sex=normalize_sex(demographics.get("sex")),
            extra={key: value for key, value in extra.items() if value},
        )


def _read_annotation_table(
    index: FileIndex, relative_path: str, key_column: str
) -> dict[str, dict[str, str]]:
    # The table is in the parent directory if the root is `AudioWAV` itself.
    candidates = [*index.find_files(Path(relative_path).name), index.root.parent / relative_path]
    if not (path := next(filter(Path.is_file, candidates), None)):
        return {}
    return {row.cells.get(key_column, ""): row.cells for row in read_table(path, [key_column]).rows}


def _select_perceived_label(utterance: Utterance) -> Utterance | None:
    return replace(utterance, emotion=utterance.extra["heard"]) if "heard" in utterance.extra else None


RELEASE = CorpusSpec(
    "cremad",
    "CREMA-D",
    _parse_path,
    {
        "acted": Subset("the actors' intended labels", expected_count=7441),
        "heard": Subset("perceived labels from summaryTable.csv, excluding ties", _select_perceived_label),
    },
    _add_annotations,
)
