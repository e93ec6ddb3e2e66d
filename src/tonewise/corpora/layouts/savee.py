"""SAVEE: `DC/sa04.wav`, or flattened to `DC_sa04.wav`."""

import re
from pathlib import Path

from tonewise.corpora.layout import CorpusSpec, Subset
from tonewise.corpora.utterance import Utterance

_EMOTION_BY_CODE = {
    "a": "angry",
    "d": "disgusted",
    "f": "fearful",
    "h": "happy",
    "n": "neutral",
    "sa": "sad",
    "su": "surprised",
}
_PATH_PATTERN = re.compile(r"(?:^|/)(DC|JE|JK|KL)[_/](sa|su|[adfhn])(\d\d)$")


def _parse_path(path: Path) -> Utterance | None:
    if not (match := _PATH_PATTERN.search("/".join([*path.parts[-2:-1], path.stem]))):
        return None
    speaker, emotion_code, take = match.groups()
    return Utterance(path, _EMOTION_BY_CODE[emotion_code], speaker, sex="male", extra={"take": take})


RELEASE = CorpusSpec("savee", "SAVEE", _parse_path, {"all": Subset("every clip", expected_count=480)})
