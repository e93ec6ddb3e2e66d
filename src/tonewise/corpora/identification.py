"""Identification of a published corpus by its filenames. Ambiguous matches are rejected."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from tonewise.corpora.file_index import FileIndex, check_audio_file
from tonewise.corpora.labels import is_standard_label, normalize_label
from tonewise.corpora.layout import CorpusSpec, Entry, ParsedCorpus
from tonewise.corpora.layouts import CORPUS_SPECS
from tonewise.corpora.utterance import Skipped, Utterance
from tonewise.runtime.errors import InputError

_MAX_CONFLICT_FRACTION = 0.02  # Of all filenames. More conflicts make a match ambiguous.
_AMBIGUITY_REMEDY = "so their label codes are ambiguous; list the clips in a manifest.csv"


class AmbiguousCorpusError(InputError):
    """The filenames resemble a published corpus's, but do not determine the labels."""


@dataclass(frozen=True)
class CorpusMatch:
    spec: CorpusSpec
    entries: dict[Path, Entry]

    @property
    def utterances(self) -> dict[Path, Utterance]:
        return {path: entry for path, entry in self.entries.items() if isinstance(entry, Utterance)}

    @property
    def score(self) -> tuple[int, int]:
        """The number of matching filenames, then the number of path hints in the first one."""
        first_path = str(next(iter(self.entries), "")).lower()
        return len(self.entries), sum(hint in first_path for hint in self.spec.path_hints)


def identify_corpus(root: Path, paths: list[Path]) -> CorpusMatch | None:
    """Return the published corpus that matches at least half of `paths`, or None."""
    matches = [
        CorpusMatch(spec, {path: entry for path in paths if (entry := spec.parse_path(path))})
        for spec in CORPUS_SPECS
    ]
    best, *alternatives = sorted(matches, key=lambda match: match.score, reverse=True)
    unmatched_paths = [path for path in paths if path not in best.entries]
    max_conflict_count = max(1, _MAX_CONFLICT_FRACTION * len(paths))
    if pattern := best.spec.ambiguous_pattern:
        conflicts = [path for path in unmatched_paths if re.fullmatch(pattern, path.stem)]
        if len(conflicts) > max_conflict_count:
            raise AmbiguousCorpusError(
                f"{root}: the filenames resemble {best.spec.title}'s, but {conflicts[0].name} is invalid "
                f"in that corpus, {_AMBIGUITY_REMEDY}"
            )
    for alternative in alternatives:
        titles = f"{best.spec.title} and {alternative.spec.title}"
        if (
            best.entries
            and alternative.score == best.score
            and alternative.entries.keys() == best.entries.keys()
        ):
            raise AmbiguousCorpusError(f"{root}: the filenames match both {titles}, {_AMBIGUITY_REMEDY}")
        if sum(path in alternative.entries for path in unmatched_paths) > max_conflict_count:
            raise AmbiguousCorpusError(
                f"{root}: contains both {titles}; pass each corpus's directory separately"
            )
    return best if best.entries and len(best.entries) >= len(unmatched_paths) else None


def parse_published_corpus(index: FileIndex) -> ParsedCorpus | None:
    """Read labels from filenames, unless the files have been sorted into class directories."""
    if not index.is_directory or _has_emotion_directories(index.audio_files):
        return None
    match = identify_corpus(index.root, index.audio_files)
    if match is None or _has_class_directories(list(match.utterances.values())):
        return None
    spec = match.spec
    duplicate_groups: dict[tuple[object, ...], list[Utterance]] = {}
    for utterance in match.utterances.values():
        take_id = utterance.extra.values() or [utterance.path.stem]
        duplicate_groups.setdefault((utterance.speaker, utterance.emotion, *take_id), []).append(utterance)
    for group in duplicate_groups.values():
        if len(group) > 1:
            group.sort(key=_rank_duplicate)
    entries = list(spec.add_annotations(index, [group[0] for group in duplicate_groups.values()]))
    entries += [
        Skipped(index.format_path(duplicate.path), "a duplicate of another clip")
        for group in duplicate_groups.values()
        for duplicate in group[1:]
    ]
    for path in index.audio_files:
        entry = match.entries.get(path, Skipped("", f"not a valid {spec.title} filename"))
        if isinstance(entry, Skipped):
            entries.append(replace(entry, item=index.format_path(path)))
    return ParsedCorpus(spec.title, spec.name, entries, subsets=spec.subsets)


def apply_filename_metadata(parsed: ParsedCorpus, root: Path) -> tuple[ParsedCorpus, CorpusSpec | None]:
    """If another layout lists a published corpus's files, add the metadata encoded in their filenames."""
    try:
        match = identify_corpus(root, list(dict.fromkeys(utterance.path for utterance in parsed.utterances)))
    except AmbiguousCorpusError:
        match = None
    if match is None:
        return parsed, None
    references, title = match.utterances, match.spec.title

    def update_entry(entry: Entry) -> Entry:
        if isinstance(entry, Skipped) or (reference := references.get(entry.path)) is None:
            return entry
        if parsed.speakers_from_filenames:
            fold = entry.fold if entry.fold or entry.split else reference.fold
            return replace(entry, speaker=reference.speaker, sex=reference.sex or entry.sex, fold=fold)
        if entry.speaker != reference.speaker and entry.speaker == str(reference.speaker).lstrip("0"):
            return replace(entry, speaker=reference.speaker)  # Spreadsheets strip leading zeros.
        return entry

    notes = list(parsed.notes)
    entries = [update_entry(entry) for entry in parsed.entries]
    id_pairs = {
        (references[entry.path].speaker, entry.speaker)
        for entry in entries
        if isinstance(entry, Utterance) and entry.path in references
    }
    id_counts = Counter(str(filename_id) for filename_id, _ in id_pairs)
    if parsed.speakers_from_filenames:
        notes.append(f"speaker ids are read from the {title} filenames")
    elif {listed_id for _, listed_id in id_pairs} == {None}:
        notes.append(f"the {title} filenames contain speaker ids, but only the clip list is read")
    elif inconsistent_speakers := [speaker for speaker, id_count in id_counts.items() if id_count > 1]:
        notes.append(
            f"{title}'s speaker {min(inconsistent_speakers)} is listed under several ids: folds may leak"
        )
    return replace(parsed, name=match.spec.name, entries=entries, notes=notes), match.spec


def _rank_duplicate(utterance: Utterance) -> tuple[bool, bool, int]:
    """Sort key: prefer a valid file, then a lossless format, then the least nested path."""
    return (
        check_audio_file(utterance.path) is not None,
        utterance.path.suffix.lower() not in {".wav", ".flac"},
        len(utterance.path.parts),
    )


def _has_emotion_directories(paths: list[Path]) -> bool:
    directory_names = {name for path in paths for name in path.parts[-3:-1]}
    return len({normalize_label(name) for name in directory_names if is_standard_label(name)}) > 1


def _has_class_directories(utterances: list[Utterance]) -> bool:
    """Whether the directories partition the emotions, as `positive` and `negative` would."""
    pairs = {(utterance.emotion, utterance.path.parent.name) for utterance in utterances}
    is_grouped_by_speaker = any(
        str(utterance.speaker) in utterance.path.parent.name for utterance in utterances
    )
    emotions, directory_names = {emotion for emotion, _ in pairs}, {name for _, name in pairs}
    return len(pairs) == len(emotions) and len(directory_names) > 1 and not is_grouped_by_speaker
