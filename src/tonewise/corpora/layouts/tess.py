"""TESS: `OAF_back_angry.wav`. Directory names vary between distributions, so only filenames are parsed."""

import re
from pathlib import Path

from tonewise.corpora.labels import normalize_label
from tonewise.corpora.layout import CorpusSpec, Subset
from tonewise.corpora.utterance import Utterance

# One filename starts with OA, not OAF.
_STEM_PATTERN = re.compile(r"(oa|ya)f?_([a-z]+)_(angry|disgust|fear|happy|neutral|ps|sad)")


def _parse_path(path: Path) -> Utterance | None:
    if not (match := _STEM_PATTERN.fullmatch(path.stem.lower())):
        return None
    speaker, word, label = match.groups()
    emotion = "surprised" if label == "ps" else normalize_label(label)
    return Utterance(path, emotion, f"{speaker.upper()}F", sex="female", extra={"sentence": word})


RELEASE = CorpusSpec("tess", "TESS", _parse_path, {"all": Subset("every clip", expected_count=2800)})
