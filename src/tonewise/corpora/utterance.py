"""The record types shared by all layouts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Utterance:
    """One labeled clip: an audio file, or a segment of one.

    Attributes:
        path: The audio file.
        emotion: The normalized class label.
        speaker: The speaker id, unique within one corpus only. None if unknown.
        corpus: The corpus name.
        start: Segment start in seconds, or None for the start of the file.
        end: Segment end in seconds, or None for the end of the file.
        sex: "female", "male", any other value from the corpus in lowercase, or None.
        fold: The cross-validation fold that the corpus assigns, or None.
        split: "train", "validation", "test" or None.
        extra: Other metadata, such as a manifest's remaining columns.
    """

    path: Path
    emotion: str
    speaker: str | None = None
    corpus: str = ""
    start: float | None = None
    end: float | None = None
    sex: str | None = None
    fold: str | None = None
    split: str | None = None
    extra: Mapping[str, str] = field(default_factory=dict, compare=False)

    @property
    def location_suffix(self) -> str:
        """The segment's start time, to append to the filename in a message."""
        return "" if self.start is None else f" from {self.start:g} s"

    @property
    def global_speaker_id(self) -> str | None:
        """A speaker id that is unique across corpora."""
        return None if self.speaker is None else f"{self.corpus}/{self.speaker}"


@dataclass(frozen=True)
class Skipped:
    """A file, segment or table row (`item`) that was excluded, and the `reason`."""

    item: str
    reason: str


@dataclass(frozen=True)
class Corpus:
    """The result of `read_corpus`.

    Attributes:
        name: The published corpus's name if it was identified, otherwise usually the directory name.
        layout: The name of the detected layout.
        utterances: The valid clips.
        skipped: The excluded items, each with a reason.
        notes: Messages about the subset, merged and dropped classes, and unexpected counts.
    """

    name: str
    layout: str
    utterances: list[Utterance]
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def concatenate_corpora(corpora: Sequence[Corpus]) -> Corpus:
    """Combine corpora. Each utterance keeps its `corpus` field."""
    if len(corpora) == 1:
        return corpora[0]
    return Corpus(
        " + ".join(corpus.name for corpus in corpora),
        "several",
        [utterance for corpus in corpora for utterance in corpus.utterances],
        [skipped for corpus in corpora for skipped in corpus.skipped],
        [f"{corpus.name}: {note}" for corpus in corpora for note in corpus.notes],
    )
