"""MSP-IMPROV: `session3/S07H/S/MSP-IMPROV-S07H-F03-S-FM02.wav`, with labels in `Evalution.txt` (sic)."""

import re
from collections.abc import Iterable
from pathlib import Path

from tonewise.corpora.file_index import FileIndex
from tonewise.corpora.layout import CorpusSpec, Entry, Subset, apply_ratings, select_four_classes
from tonewise.corpora.tables import read_lines
from tonewise.corpora.utterance import Skipped, Utterance
from tonewise.runtime.errors import InputError

# The letter after the sentence number is the intended emotion, not the label.
_STEM_PATTERN = re.compile(r"MSP-IMPROV-(S\d\d[AHNS])-([FM]0([1-6]))-([PRST])-(\w+)")
_CONSENSUS_PATTERN = re.compile(r"UTD-(IMPROV-[\w-]+)\.\w+\s*;\s*([AHNSOX])\s*;(.*)")
_SCALE_PATTERN = re.compile(r"([AVDN]):\s*([\d.]+)")
_EMOTION_BY_CODE = {"A": "angry", "H": "happy", "N": "neutral", "S": "sad", "O": "other", "X": ""}
_SCALE_BY_CODE = {"A": "activation", "V": "valence", "D": "dominance", "N": "naturalness"}


def _parse_path(path: Path) -> Utterance | None:
    if not (match := _STEM_PATTERN.fullmatch(path.stem)):
        return None
    sentence, speaker, session, scenario, turn = match.groups()
    sex = "female" if speaker[0] == "F" else "male"
    extra = {"sentence": sentence, "scenario": scenario, "turn": turn}
    return Utterance(path, "", speaker, sex=sex, fold=session, extra=extra)


def _add_annotations(index: FileIndex, utterances: list[Utterance]) -> Iterable[Entry]:
    label_paths = index.find_files(r"Evalua?tion\.txt")
    if not label_paths:
        raise InputError(
            f"{index.root}: contains MSP-IMPROV clips but no Evalution.txt; pass the corpus root"
        )
    ratings = {}
    for location, line in read_lines(label_paths[0]):
        if match := _CONSENSUS_PATTERN.match(line):
            scales = {_SCALE_BY_CODE[code]: value for code, value in _SCALE_PATTERN.findall(match[3])}
            ratings[f"MSP-{match[1]}"] = {"emotion": _EMOTION_BY_CODE[match[2]], **scales}
        elif line.startswith("UTD-"):
            yield Skipped(location, "expected `CLIP; LABEL; SCALES`")
    yield from apply_ratings(index, utterances, ratings)


RELEASE = CorpusSpec(
    "msp-improv",
    "MSP-IMPROV",
    _parse_path,
    {
        "4class": Subset("angry, happy, neutral, sad", select_four_classes, 7798),
        "all": Subset("with the class other"),
    },
    _add_annotations,
)
