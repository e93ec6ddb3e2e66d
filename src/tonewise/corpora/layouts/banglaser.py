"""BanglaSER: `03-01-03-02-03-01-27.wav`. It has RAVDESS's filename pattern, with different codes."""

import re
from pathlib import Path

from tonewise.corpora.layout import CorpusSpec, Subset
from tonewise.corpora.layouts.ravdess import SEVEN_FIELD_PATTERN
from tonewise.corpora.utterance import Utterance

# Neutral has no strong intensity. A few filenames start with 01.
_STEM_PATTERN = re.compile(r"0[13]-01-(?!05-02)0([1-5])-(0[12])-(0[123])-(0[123])-(0[1-9]|[12]\d|3[0-4])")
_EMOTIONS = ["happy", "sad", "angry", "surprised", "neutral"]


def _parse_path(path: Path) -> Utterance | None:
    if not (match := _STEM_PATTERN.fullmatch(path.stem)):
        return None
    emotion_code, intensity, sentence, take, speaker = match.groups()
    extra = {"intensity": intensity, "sentence": sentence, "take": take}
    return Utterance(path, _EMOTIONS[int(emotion_code) - 1], speaker, extra=extra)


RELEASE = CorpusSpec(
    "banglaser",
    "BanglaSER",
    _parse_path,
    {"all": Subset("every clip")},
    ambiguous_pattern=SEVEN_FIELD_PATTERN,
    path_hints=["bangla"],
)
