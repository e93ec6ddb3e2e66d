"""Cross-validation folds and validation splits.

Indices refer to `utterances`. `duplicate_groups` has one id per utterance, equal for duplicates.
"""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from tonewise.corpora.utterance import Utterance
from tonewise.runtime.errors import InputError, UsageError

Split = Literal["speakers", "random", "given"]

DEFAULT_FOLD_COUNT = 5
MIN_SPEAKERS_TO_HOLD_OUT = 4  # With fewer, one speaker is too large a fraction of the training data.


@dataclass(frozen=True)
class Fold:
    name: str
    train: list[int]
    test: list[int]
    validation: list[int] = field(default_factory=list)  # Empty unless the corpus defines it.
    excluded: list[int] = field(default_factory=list)  # Duplicates of held-out clips.


def make_folds(
    utterances: Sequence[Utterance],
    duplicate_groups: Sequence[int],
    *,
    split: Split = "speakers",
    fold_count: int | None = None,
    seed: int = 0,
) -> list[Fold]:
    """Only `split="random"` depends on `seed`. With fewer than two speakers, "speakers" splits by clip."""
    if fold_count is not None and fold_count < 2:
        raise UsageError(f"folds must be 2 or more, got {fold_count}")
    if split == "given":
        partitions = _get_predefined_partitions(utterances)
        if fold_count not in (None, len(partitions)):
            raise UsageError(
                f"folds must be {len(partitions)} for this corpus's predefined split, got {fold_count}; "
                "omit --folds"
            )
    elif split in ("speakers", "random"):
        by_speaker = split == "speakers" and len(get_speaker_ids(utterances)) > 1
        groups = _group_clips(utterances, duplicate_groups, range(len(utterances)), by_speaker=by_speaker)
        fold_count = fold_count or max(2, min(DEFAULT_FOLD_COUNT, len(groups)))
        if fold_count > len(groups):
            group_name = "speakers" if by_speaker else "distinct recordings"
            raise UsageError(
                f"folds must be at most the number of {group_name} ({len(groups)}), got {fold_count}"
            )
        random.Random(seed if split == "random" else 0).shuffle(groups)
        test_sets = _assign_folds(utterances, groups, fold_count)
        partitions = [(str(number), test, []) for number, test in enumerate(test_sets, 1)]
    else:
        raise UsageError(f"split must be speakers, random or given, got {split!r}")
    return [_build_fold(duplicate_groups, *partition) for partition in partitions]


def split_validation(
    utterances: Sequence[Utterance],
    duplicate_groups: Sequence[int],
    indices: Sequence[int],
    *,
    validation_share: float,
    seed: int = 0,
) -> tuple[list[int], list[int]]:
    """Split `indices` into training and validation: by speaker in each corpus that has enough, else by clip.

    Every class keeps a training clip, so the validation set of a very small corpus may be empty.
    """
    if not 0 <= validation_share < 1:
        raise UsageError(f"validation_share must be at least 0 and below 1, got {validation_share}")
    if validation_share == 0:
        return list(indices), []
    rng = random.Random(seed)
    remaining_counts = Counter(utterances[index].emotion for index in indices)

    def select_validation(corpus_indices: list[int], *, by_speaker: bool) -> list[int]:
        groups = _group_clips(utterances, duplicate_groups, corpus_indices, by_speaker=by_speaker)
        selected: list[list[int]] = []
        for group in _shuffle_stratified(utterances, groups, rng):
            group_counts = Counter(utterances[index].emotion for index in group)
            if all(remaining_counts[emotion] > count for emotion, count in group_counts.items()):
                remaining_counts.subtract(group_counts)
                selected.append(group)
            if len(selected) >= max(1, round(validation_share * len(groups))):
                break
        return [index for group in selected for index in group]

    validation: set[int] = set()
    for corpus_indices in group_by(indices, lambda index: utterances[index].corpus):
        selected = []
        if len(get_speaker_ids(utterances[index] for index in corpus_indices)) >= MIN_SPEAKERS_TO_HOLD_OUT:
            selected = select_validation(corpus_indices, by_speaker=True)
        validation.update(selected or select_validation(corpus_indices, by_speaker=False))
    train = [index for index in indices if index not in validation]
    return _remove_duplicate_leakage(utterances, duplicate_groups, train, sorted(validation))


def split_for_training(
    utterances: Sequence[Utterance],
    duplicate_groups: Sequence[int],
    *,
    validation_share: float,
    seed: int = 0,
) -> tuple[list[int], list[int]]:
    """Return training and validation indices for a final model, excluding test clips and their duplicates.

    A corpus's predefined validation split is used if it is speaker-disjoint; otherwise speakers are held out.
    """
    test = [index for index, clip in enumerate(utterances) if clip.split == "test"]
    usable = _exclude_duplicates(duplicate_groups, list(range(len(utterances))), reference=test)
    train: list[int] = []
    validation: list[int] = []
    for corpus_indices in group_by(usable, lambda index: utterances[index].corpus):
        corpus_validation = [index for index in corpus_indices if utterances[index].split == "validation"]
        corpus_train = [index for index in corpus_indices if utterances[index].split != "validation"]
        is_predefined = validation_share and corpus_validation and corpus_train
        if not is_predefined or _find_seen_speakers(utterances, [Fold("", corpus_train, corpus_validation)]):
            corpus_train, corpus_validation = split_validation(
                utterances, duplicate_groups, corpus_indices, validation_share=validation_share, seed=seed
            )
        train += corpus_train
        validation += corpus_validation
    return _remove_duplicate_leakage(utterances, duplicate_groups, train, validation)


def get_speaker_ids(utterances: Iterable[Utterance]) -> set[str]:
    return {clip.global_speaker_id for clip in utterances if clip.global_speaker_id is not None}


def is_speaker_independent(utterances: Sequence[Utterance], folds: Sequence[Fold]) -> bool:
    """Whether every clip has a speaker id, and no fold trains or validates on one of its test speakers."""
    all_identified = all(clip.global_speaker_id is not None for clip in utterances)
    return all_identified and not _find_seen_speakers(utterances, folds)


def describe_protocol(utterances: Sequence[Utterance], folds: Sequence[Fold], split: Split) -> str:
    """Return `Run.protocol`. Rewording it stops `compare` from grouping new seeds with saved runs."""
    speaker_count = len(get_speaker_ids(utterances))
    if split == "given":
        return f"the corpus's own {f'{len(folds)} folds' if len(folds) > 1 else f'{folds[0].name} split'}"
    if split == "random" or speaker_count < 2:
        return f"{len(folds)} folds of random clips"
    if speaker_count == len(folds):
        return f"leave one speaker out, {speaker_count} folds"
    return f"{len(folds)} folds by speaker"


def build_fold_notes(utterances: Sequence[Utterance], folds: Sequence[Fold]) -> list[str]:
    """Return warnings about speaker overlap, duplicates and classes that are missing from training."""
    notes = []
    if anonymous_count := sum(clip.global_speaker_id is None for clip in utterances):
        notes.append(
            f"Clips without a speaker id: {anonymous_count}. Their speakers may be on both sides of a split."
        )
    if seen_speakers := _find_seen_speakers(utterances, folds):
        test_speakers = get_speaker_ids(utterances[index] for fold in folds for index in fold.test)
        notes.append(f"Test speakers seen in training: {len(seen_speakers)} of {len(test_speakers)}.")
    if excluded := {index for fold in folds for index in fold.excluded}:
        notes.append(
            f"Clips excluded from a fold's training set as duplicates of held-out clips: {len(excluded)}. "
            "If one person has two speaker ids, merge them, or the score is optimistic."
        )
    for fold in folds:
        train_labels = {utterances[index].emotion for index in fold.train}
        if missing_labels := sorted({utterances[index].emotion for index in fold.test} - train_labels):
            notes.append(
                f"Fold {fold.name} has no training clip of {', '.join(missing_labels)}, but tests it."
            )
    return notes


def make_natural_sort_key(name: str) -> list[str | int]:
    """Sort fold 2 before fold 10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d{1,18})", name))]


def group_by[Item](items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    """Group `items` by `key`, in order of first appearance."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _find_seen_speakers(utterances: Sequence[Utterance], folds: Sequence[Fold]) -> set[str]:
    return {
        speaker_id
        for fold in folds
        for speaker_id in get_speaker_ids(utterances[index] for index in fold.test)
        & get_speaker_ids(utterances[index] for index in fold.train + fold.validation)
    }


def _get_predefined_partitions(utterances: Sequence[Utterance]) -> list[tuple[str, list[int], list[int]]]:
    """Return each fold's name, test and validation indices. Clips without a fold or split always train."""

    def select_indices(column: str, value: str) -> list[int]:
        return [index for index, clip in enumerate(utterances) if getattr(clip, column) == value]

    names = sorted({clip.fold for clip in utterances if clip.fold is not None}, key=make_natural_sort_key)
    test, validation = select_indices("split", "test"), select_indices("split", "validation")
    if len(names) > 1 or (names and not test and not validation):
        return [(name, select_indices("fold", name), []) for name in names]
    if test or validation:
        return [("test", test, validation) if test else ("validation", validation, [])]
    raise UsageError(
        "split='given' needs predefined folds or a test split, and the corpus has neither; "
        "use --split speakers"
    )


def _build_fold(duplicate_groups: Sequence[int], name: str, test: list[int], validation: list[int]) -> Fold:
    non_test = set(range(len(duplicate_groups))).difference(test)
    candidates = sorted(non_test.difference(validation))
    train = _exclude_duplicates(duplicate_groups, candidates, reference=test + validation)
    validation = _exclude_duplicates(duplicate_groups, validation, reference=test)
    if not train:
        raise InputError(
            f"fold {name} has an empty training set: all {len(duplicate_groups)} clips are held out "
            "or duplicates of held-out clips"
        )
    return Fold(name, train, test, validation, sorted(non_test.difference(train, validation)))


def _remove_duplicate_leakage(
    utterances: Sequence[Utterance], duplicate_groups: Sequence[int], train: list[int], validation: list[int]
) -> tuple[list[int], list[int]]:
    """Drop duplicates from `validation`, or from `train` if they are most of it and no class is lost."""
    reduced_validation = _exclude_duplicates(duplicate_groups, validation, reference=train)
    reduced_train = _exclude_duplicates(duplicate_groups, train, reference=validation)
    lost_labels = {utterances[index].emotion for index in train}.difference(
        utterances[index].emotion for index in reduced_train
    )
    if lost_labels or 2 * len(reduced_validation) >= len(validation):
        return train, reduced_validation
    return reduced_train, validation


def _exclude_duplicates(
    duplicate_groups: Sequence[int], indices: list[int], *, reference: list[int]
) -> list[int]:
    reference_groups = {duplicate_groups[index] for index in reference}
    return [index for index in indices if duplicate_groups[index] not in reference_groups]


def _group_clips(
    utterances: Sequence[Utterance],
    duplicate_groups: Sequence[int],
    indices: Iterable[int],
    *,
    by_speaker: bool,
) -> list[list[int]]:
    """Return the groups that a split must not divide, independently of the manifest's row order."""
    ordered = sorted(indices, key=lambda index: (str(utterances[index].path), utterances[index].start or 0))
    return group_by(
        ordered, lambda index: (by_speaker and utterances[index].global_speaker_id) or duplicate_groups[index]
    )


def _assign_folds(
    utterances: Sequence[Utterance], groups: list[list[int]], fold_count: int
) -> list[list[int]]:
    """Greedily assign each group, largest first, to the fold with the fewest clips of its classes and sex.

    StratifiedGroupKFold is similar, but saved runs need folds that are stable across library releases.
    """
    stratum_names = [(clip.emotion, f"{clip.emotion}/{clip.sex}") for clip in utterances]
    strata = np.unique(stratum_names, return_inverse=True)[1].reshape(-1, 2)
    totals = np.bincount(strata.ravel())
    stratum_counts = np.zeros((fold_count, len(totals)), dtype=np.int64)
    test_sets: list[list[int]] = [[] for _ in range(fold_count)]
    for group in sorted(groups, key=len, reverse=True):
        group_counts = np.bincount(strata[group].ravel(), minlength=len(totals))
        overlap = (stratum_counts @ (group_counts / totals)).round(9)
        fold_index = np.lexsort((stratum_counts.sum(axis=1), overlap))[0]
        stratum_counts[fold_index] += group_counts
        test_sets[fold_index] += group
    return [sorted(test) for test in test_sets]


def _shuffle_stratified(
    utterances: Sequence[Utterance], groups: list[list[int]], rng: random.Random
) -> list[list[int]]:
    """Return `groups` in a random order in which every prefix is stratified by class and sex."""

    def get_stratum(group_index: int) -> Hashable:
        return frozenset((utterances[index].emotion, utterances[index].sex) for index in groups[group_index])

    sort_keys: dict[int, float] = {}
    for stratum in group_by(rng.sample(range(len(groups)), len(groups)), get_stratum):
        offset = rng.random()
        sort_keys |= {group_index: (rank + offset) / len(stratum) for rank, group_index in enumerate(stratum)}
    return [groups[group_index] for group_index in sorted(sort_keys, key=sort_keys.__getitem__)]
