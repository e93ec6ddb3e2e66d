"""RAVDESS: `Actor_07/03-01-05-02-01-02-07.wav`."""

import re
from pathlib import Path

from tonewise.corpora.layout import CorpusSpec, Entry, Selector, Subset, make_filter
from tonewise.corpora.utterance import Skipped, Utterance

SEVEN_FIELD_PATTERN = r"\d\d(-\d\d){6}"
# Neutral has no strong intensity.
_STEM_PATTERN = re.compile(r"0([123])-0([12])-(?!01-02)0([1-8])-(0[12])-(0[12])-(0[12])-(0[1-9]|1\d|2[0-4])")
_EMOTIONS = ["neutral", "calm", "happy", "sad", "angry", "fearful", "disgusted", "surprised"]


def _parse_path(path: Path) -> Entry | None:
    if not (match := _STEM_PATTERN.fullmatch(path.stem)):
        return None
    modality, channel, emotion_code, intensity, sentence, take, speaker = match.groups()
    if modality != "3":
        return Skipped(path.name, "a video file; the audio-only files are read instead")
    extra = {
        "channel": "speech" if channel == "1" else "song",
        "intensity": intensity,
        "sentence": sentence,
        "take": take,
    }
    sex = "male" if int(speaker) % 2 else "female"
    return Utterance(path, _EMOTIONS[int(emotion_code) - 1], speaker, sex=sex, extra=extra)


def _make_filename_filter(prefix_pattern: str) -> Selector:
    return make_filter(lambda utterance: bool(re.match(prefix_pattern, utterance.path.name)))


RELEASE = CorpusSpec(
    "ravdess",
    "RAVDESS",
    _parse_path,
    {
        "speech": Subset("no song", _make_filename_filter("03-01"), 1440),
        "song": Subset("no speech", _make_filename_filter("03-02"), 1012),
        "strong": Subset(
            "speech of strong intensity, and neutral", _make_filename_filter(r"03-01-(01|\d\d-02)-"), 768
        ),
        "all": Subset("speech and song", expected_count=2452),
    },
    ambiguous_pattern=SEVEN_FIELD_PATTERN,
    path_hints=["ravdess", "actor_"],
)
