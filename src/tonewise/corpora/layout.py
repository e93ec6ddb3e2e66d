"""The types that layout modules declare and return, and their shared helpers."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from tonewise.corpora.file_index import FileIndex
from tonewise.corpora.utterance import Skipped, Utterance

Entry = Utterance | Skipped
Selector = Callable[[Utterance], Utterance | None]  # Returns the utterance, possibly relabeled, or None.


@dataclass(frozen=True)
class Subset:
    description: str
    select: Selector = lambda utterance: utterance
    expected_count: int | None = None  # Utterances in the complete corpus.


@dataclass(frozen=True)
class ParsedCorpus:
    """A layout's output, before file validation. An unlabeled utterance has `emotion=""`."""

    layout: str
    name: str
    entries: Sequence[Entry]
    notes: Sequence[str] = ()
    subsets: Mapping[str, Subset] = field(default_factory=dict)  # The first is the default.
    # Whether speaker ids in a published corpus's filenames override those of this layout.
    speakers_from_filenames: bool = False

    @property
    def utterances(self) -> list[Utterance]:
        return [entry for entry in self.entries if isinstance(entry, Utterance)]


@dataclass(frozen=True)
class CorpusSpec:
    """A published corpus that is identified by its filenames."""

    name: str
    title: str
    # Returns None for a path from another corpus. Utterances with equal speaker, emotion and `extra` values
    # (or file stem, if `extra` is empty) are duplicates, and only one is kept.
    parse_path: Callable[[Path], Entry | None]
    subsets: Mapping[str, Subset]  # The first is the default.
    # Adds labels and metadata from the corpus's annotation files.
    add_annotations: Callable[[FileIndex, list[Utterance]], Iterable[Entry]] = lambda _, utterances: (
        utterances
    )
    ambiguous_pattern: str = ""  # A filename pattern that other corpora also use, with different codes.
    path_hints: Sequence[str] = ()  # Path substrings that break a tie between two corpora.


def make_filter(predicate: Callable[[Utterance], bool]) -> Selector:
    return lambda utterance: utterance if predicate(utterance) else None


def select_four_classes(utterance: Utterance) -> Utterance | None:
    return utterance if utterance.emotion in {"angry", "happy", "neutral", "sad"} else None


def apply_ratings(
    index: FileIndex, utterances: list[Utterance], ratings: Mapping[str, Mapping[str, str]]
) -> Iterable[Entry]:
    """`ratings` maps a file stem to its `emotion` ("" if there is no consensus) and `extra` values."""
    for utterance in utterances:
        extra = dict(ratings.get(utterance.path.stem, {}))
        if emotion := extra.pop("emotion", None):
            yield replace(utterance, emotion=emotion, extra={**utterance.extra, **extra})
        else:
            reason = "no label" if emotion is None else "no rater consensus"
            yield Skipped(index.format_path(utterance.path), reason)
    for stem in sorted(ratings.keys() - {utterance.path.stem for utterance in utterances}):
        yield Skipped(stem, "labeled, but its audio file is missing")
