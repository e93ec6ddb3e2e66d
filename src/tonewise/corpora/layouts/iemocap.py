"""IEMOCAP: each session has clips in `sentences/wav/DIALOG/` and labels in `dialog/EmoEvaluation/`."""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from pathlib import Path

from tonewise.corpora.file_index import FileIndex
from tonewise.corpora.labels import normalize_label
from tonewise.corpora.layout import CorpusSpec, Entry, Selector, Subset, apply_ratings, select_four_classes
from tonewise.corpora.tables import read_lines
from tonewise.corpora.utterance import Skipped, Utterance
from tonewise.runtime.errors import InputError

# The letter after the session number identifies the actor with motion-capture markers, not the speaker.
# The speaker's letter is in the last field.
_STEM_PATTERN = re.compile(r"(Ses0([1-5])[FM]_(?:impro|script)\d\d(?:_\d)?[a-z]?)(?:_([FM])(\d{3}))?")
# The times are ignored: they are relative to the dialog, and the clips are already segmented.
_CONSENSUS_PATTERN = re.compile(r"\[[^]]*\]\s+(\S+)\s+([a-z]+)\s+\[\s*(\S+),\s*(\S+),\s*(\S+)\s*\]")


def _parse_path(path: Path) -> Entry | None:
    if not (match := _STEM_PATTERN.fullmatch(path.stem)):
        return None
    dialog, session, sex_code, turn = match.groups()
    if not turn:
        return Skipped(path.name, "an unsegmented dialog; its sentence files are read instead")
    speaker, sex = f"Ses0{session}{sex_code}", "female" if sex_code == "F" else "male"
    return Utterance(path, "", speaker, sex=sex, fold=session, extra={"dialog": dialog, "turn": turn})


def _add_annotations(index: FileIndex, utterances: list[Utterance]) -> Iterable[Entry]:
    # Subdirectories of EmoEvaluation contain per-rater labels, not the consensus.
    label_paths = [path for path in index.find_files(r"Ses.*\.txt") if path.parent.name == "EmoEvaluation"]
    if not label_paths:
        raise InputError(
            f"{index.root}: contains IEMOCAP clips but no dialog/EmoEvaluation; pass the corpus root"
        )
    ratings = {}
    for location, line in chain.from_iterable(map(read_lines, label_paths)):
        if match := _CONSENSUS_PATTERN.match(line):
            stem, label, valence, activation, dominance = match.groups()
            ratings[stem] = {
                "emotion": {"xxx": "", "oth": "other"}.get(label, normalize_label(label)),
                "valence": valence,
                "activation": activation,
                "dominance": dominance,
            }
        elif line.startswith("["):
            yield Skipped(location, "expected `[START - END] CLIP LABEL [V, A, D]`")
    yield from apply_ratings(index, utterances, ratings)


def _make_selector(*, merge_excited: bool, include_scripted: bool) -> Selector:
    def select_utterance(utterance: Utterance) -> Utterance | None:
        if merge_excited and utterance.emotion == "excited":
            utterance = replace(utterance, emotion="happy")
        return select_four_classes(utterance) if include_scripted or "_impro" in utterance.path.name else None

    return select_utterance


RELEASE = CorpusSpec(
    "iemocap",
    "IEMOCAP",
    _parse_path,
    {
        "4class": Subset(
            "excited is merged into happy", _make_selector(merge_excited=True, include_scripted=True), 5531
        ),
        "4class-no-excited": Subset(
            "excited is dropped", _make_selector(merge_excited=False, include_scripted=True), 4490
        ),
        "improvised": Subset(
            "4 classes; excited is merged into happy",
            _make_selector(merge_excited=True, include_scripted=False),
            2943,
        ),
        "improvised-no-excited": Subset(
            "4 classes", _make_selector(merge_excited=False, include_scripted=False), 2280
        ),
        "all": Subset("every clip with a rater consensus"),
    },
    _add_annotations,
)
