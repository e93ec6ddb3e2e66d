"""`read_corpus`: layout detection, then subset selection, validation and relabeling."""

import os
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from tonewise.corpora.columns import normalize_split
from tonewise.corpora.file_index import FileIndex, check_audio_file, fold_case
from tonewise.corpora.identification import apply_filename_metadata, parse_published_corpus
from tonewise.corpora.labels import relabel
from tonewise.corpora.layout import CorpusSpec, Entry, ParsedCorpus, Subset
from tonewise.corpora.layouts import LIST_PARSERS, class_directories
from tonewise.corpora.utterance import Corpus, Skipped, Utterance
from tonewise.runtime.errors import InputError, UsageError
from tonewise.runtime.utils.text import normalize_nfc


def read_corpus(
    path: str | os.PathLike[str],
    *,
    merge: Mapping[str, str] = {},
    drop: Collection[str] = (),
    subset: str | None = None,
) -> Corpus:
    """Detect a corpus's layout and read its metadata. No audio is decoded.

    Args:
        path: A corpus directory or a manifest file.
        merge: Maps a source class to the class that replaces it. Applied after `subset`.
        drop: Classes to exclude. Applied after `merge`.
        subset: The name of a subset or split. None selects the corpus's default.

    Raises:
        InputError: No layout matches `path`, or it contains no usable clip.
        UsageError: `subset`, `merge` or `drop` is invalid for this corpus.
    """
    index = FileIndex.from_path(Path(path))
    parsed, spec = _parse_layout(index)
    listed_utterances = parsed.utterances
    selected_subset, subset_note = _resolve_subset(parsed, spec, subset)
    selected_utterances = list(filter(None, map(selected_subset.select, listed_utterances)))
    notes = list(parsed.notes)
    if subset_note and (subset or selected_utterances != listed_utterances):
        notes.append(subset_note)
    if listed_utterances and not selected_utterances:
        raise InputError(f"{path}: no clip is in {subset_note}")

    entries = list(_validate_utterances(index, selected_utterances))
    utterances = [entry for entry in entries if isinstance(entry, Utterance)]
    skipped = [
        *index.unreadable_paths,
        *(entry for entry in [*entries, *parsed.entries] if isinstance(entry, Skipped)),
    ]
    if not utterances:
        raise InputError(f"{path}: {_describe_empty_corpus(skipped)}")
    if selected_subset.expected_count not in (None, len(utterances)):
        notes.append(f"read {len(utterances):,} clips, expected {selected_subset.expected_count:,}")

    name = normalize_nfc(parsed.name)
    speaker_ids, speaker_notes = _normalize_speaker_ids([utterance.speaker for utterance in utterances])
    utterances = [
        replace(utterance, corpus=name, speaker=speaker_ids[utterance.speaker]) for utterance in utterances
    ]
    utterances, label_notes = relabel(utterances, merge=merge, drop=drop)
    notes += speaker_notes + label_notes + _find_metadata_warnings(utterances)
    return Corpus(name, parsed.layout, utterances, skipped, notes)


def _parse_layout(index: FileIndex) -> tuple[ParsedCorpus, CorpusSpec | None]:
    """In order of precedence: a clip list, a published corpus's filenames, class directories."""
    if parsed := next(filter(None, (parse_list(index) for parse_list in LIST_PARSERS)), None):
        listed_paths = {utterance.path for utterance in parsed.utterances}
        if unlisted_paths := [path for path in index.audio_files if path not in listed_paths]:
            example = index.format_path(unlisted_paths[0])
            note = f"unlisted audio files: {len(unlisted_paths):,}, such as {example}"
            parsed = replace(parsed, notes=[*parsed.notes, note])
    elif parsed := parse_published_corpus(index):
        return parsed, None
    elif not (parsed := class_directories.parse_corpus(index)):
        reason = "no labels found" if index.audio_files else "no audio files found"
        detail = next((f" ({skipped.item}: {skipped.reason})" for skipped in index.unreadable_paths), "")
        raise InputError(
            f"{index.root}: {reason}{detail}; add a manifest.csv with the columns path, emotion and speaker, "
            "or use one directory per class"
        )
    return apply_filename_metadata(parsed, index.root)


def _resolve_subset(
    parsed: ParsedCorpus, spec: CorpusSpec | None, requested_name: str | None
) -> tuple[Subset, str | None]:
    """Return the subset and a note on it. A clip list ignores the default subset of `spec`."""
    default_name = next(iter(parsed.subsets), None)
    default_subset = parsed.subsets[default_name] if default_name else Subset("")
    subsets = dict(parsed.subsets or (spec.subsets if spec else {}))
    for split in sorted({utterance.split for utterance in parsed.utterances if utterance.split}):
        subsets.setdefault(split, _restrict_to_split(default_subset, split))
    name = default_name if requested_name is None else requested_name
    if name is None:
        return default_subset, None
    if name not in subsets:
        name = normalize_split(name) or name
    if name not in subsets:
        choices = f"choose from {', '.join(subsets)}" if subsets else "it has no subsets or splits"
        raise UsageError(f"{parsed.name} has no subset {requested_name!r}; {choices}")
    note = f"subset {name} ({subsets[name].description})"
    if other_names := [other_name for other_name in subsets if other_name != name]:
        note += f"; others: {', '.join(other_names)}"
    return subsets[name], note


def _restrict_to_split(subset: Subset, split: str) -> Subset:
    return Subset(
        "a predefined split", lambda utterance: subset.select(utterance) if utterance.split == split else None
    )


def _validate_utterances(index: FileIndex, utterances: list[Utterance]) -> Iterator[Entry]:
    """Yield each labeled utterance with a valid file once, and a `Skipped` for the others."""

    def skip_utterance(utterance: Utterance, reason: str) -> Skipped:
        return Skipped(index.format_path(utterance.path) + utterance.location_suffix, reason)

    file_errors = {path: check_audio_file(path) for path in {utterance.path for utterance in utterances}}
    utterances_by_segment: dict[tuple[str, float, float | None], list[Utterance]] = {}
    for utterance in utterances:
        if reason := file_errors[utterance.path] or (not utterance.emotion and "no label"):
            yield skip_utterance(utterance, reason)
        else:
            segment = (os.path.normpath(utterance.path), utterance.start or 0, utterance.end)
            utterances_by_segment.setdefault(segment, []).append(utterance)
    for first, *duplicates in utterances_by_segment.values():
        if any(duplicate.emotion != first.emotion for duplicate in duplicates):
            yield skip_utterance(first, "duplicate entries with different labels")
        else:
            yield first
            yield from (skip_utterance(duplicate, "duplicate entry") for duplicate in duplicates)


def _describe_empty_corpus(skipped: list[Skipped]) -> str:
    if not skipped:
        return "lists no clips"
    reason_counts = Counter(entry.reason for entry in skipped)
    example = max(skipped, key=lambda entry: reason_counts[entry.reason])
    return f"no usable clips ({example.item}: {example.reason})"


def _normalize_speaker_ids(speakers: list[str | None]) -> tuple[dict[str | None, str | None], list[str]]:
    """Map `03` and `3`, or `Ann` and `ann`, to the most frequent form. Two ids would leak between folds."""
    id_by_key: dict[str, str] = {}
    speaker_ids: dict[str | None, str | None] = {None: None}
    for speaker, _ in Counter(filter(None, speakers)).most_common():
        key = " ".join(fold_case(speaker).split()).lstrip("0")
        speaker_ids[speaker] = id_by_key.setdefault(key, normalize_nfc(speaker))
    merged_pairs = [
        f"{raw_id} and {speaker_id}"
        for raw_id, speaker_id in speaker_ids.items()
        if raw_id and normalize_nfc(raw_id) != speaker_id
    ]
    return speaker_ids, [f"treated as one speaker: {'; '.join(merged_pairs[:5])}"] if merged_pairs else []


def _find_metadata_warnings(utterances: list[Utterance]) -> list[str]:
    warnings = []
    if missing_count := sum(utterance.speaker is None for utterance in utterances):
        scope = "s" if missing_count == len(utterances) else f" for {missing_count:,} of the clips"
        warnings.append(f"no speaker id{scope}, so scores are not reported as speaker independent")
    if invalid_splits := {utterance.extra["split"] for utterance in utterances if "split" in utterance.extra}:
        warnings.append(
            f"split={min(invalid_splits)!r} is not train, validation or test; its clips are in no split"
        )
    return warnings
