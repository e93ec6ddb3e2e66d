"""Berlin EmoDB: `wav/11b03Tc.wav`. The emotion codes are German initials: A is Angst, F is Freude."""

import re
from pathlib import Path

from tonewise.corpora.layout import CorpusSpec, Entry, Subset, make_filter
from tonewise.corpora.utterance import Skipped, Utterance

_EMOTION_BY_CODE = {
    "W": "angry",
    "L": "bored",
    "E": "disgusted",
    "A": "fearful",
    "F": "happy",
    "T": "sad",
    "N": "neutral",
}
_MALE_SPEAKERS = {"03", "10", "11", "12", "15"}
# In the original distribution, the suffix `xx` marks the takes that version 2 added.
_STEM_PATTERN = re.compile(r"(0[389]|1[0-6])([ab]\d\d)([WLEAFTN])([a-z](?:xx)?)")


def _parse_path(path: Path) -> Entry | None:
    if not (match := _STEM_PATTERN.fullmatch(path.stem)):
        return None
    if path.parent.name.lower() == "laryngo":
        return Skipped(path.name, "a laryngograph signal, not speech")
    speaker, sentence, emotion_code, take = match.groups()
    sex = "male" if speaker in _MALE_SPEAKERS else "female"
    extra = {"sentence": sentence, "take": take}
    return Utterance(path, _EMOTION_BY_CODE[emotion_code], speaker, sex=sex, extra=extra)


def _is_in_version_1(utterance: Utterance) -> bool:
    return not utterance.path.stem.endswith("xx")


RELEASE = CorpusSpec(
    "emodb",
    "EmoDB",
    _parse_path,
    {
        "standard": Subset("version 1's clips", make_filter(_is_in_version_1), 535),
        "all": Subset("with version 2's ambiguous clips", expected_count=816),
    },
)
