"""Overlap between an evaluation set and the training data that a model's card lists."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tonewise.corpora.utterance import Corpus, Utterance
from tonewise.evaluation.splits import get_speaker_ids
from tonewise.runtime.models.card import ModelCard, compute_digest
from tonewise.runtime.utils.progress import ProgressCallback, ignore_progress


def check_training_overlap(
    card: ModelCard,
    corpus: Corpus,
    test_clips: Sequence[Utterance],
    *,
    progress: ProgressCallback = ignore_progress,
) -> tuple[bool, list[str]]:
    """Return whether a score on `test_clips` is speaker independent, and notes with the evidence."""
    training_digests = {digest for dataset in card.training_data for digest in dataset.recordings}
    file_digests = (
        _hash_files({clip.path for clip in corpus.utterances}, progress) if training_digests else {}
    )
    corpus_digests = set(file_digests.values())
    matching_datasets = [
        dataset
        for dataset in card.training_data
        if _normalize_corpus_name(dataset.name) == _normalize_corpus_name(corpus.name)
        or corpus_digests.intersection(dataset.recordings)
    ]
    notes = []
    if anonymous_count := sum(clip.speaker is None for clip in test_clips):
        notes.append(f"Clips without a speaker id: {anonymous_count}. Their speakers cannot be checked.")
    if not card.training_data:
        return False, [*notes, "The model's card lists no training data, so speakers cannot be checked."]
    if not matching_datasets:
        notes.append("The model's card lists neither this corpus nor any of its files.")
        return not anonymous_count, notes

    training_clips = {clip for clip in corpus.utterances if file_digests.get(clip.path) in training_digests}
    dataset_names = ", ".join(dataset.name for dataset in matching_datasets)
    evidence = "has the same recordings" if training_clips else "has the same name"
    notes.append(f"The model was trained on this corpus: {dataset_names} in its card {evidence}.")
    if leaked_count := sum(clip in training_clips for clip in test_clips):
        notes.append(f"Test clips from files seen in training: {leaked_count} of {len(test_clips)}.")
    elif not all(dataset.speakers for dataset in matching_datasets):
        return False, [*notes, "The card does not list the training speakers."]

    speaker_digests = {digest for dataset in matching_datasets for digest in dataset.speakers}
    listed_speaker_clips = (
        clip
        for clip in test_clips
        if clip.speaker and compute_digest(clip.speaker.encode(errors="replace")) in speaker_digests
    )
    test_speakers = get_speaker_ids(test_clips)
    seen_speakers = test_speakers & (get_speaker_ids(listed_speaker_clips) | get_speaker_ids(training_clips))
    if test_speakers:
        notes.append(f"Test speakers seen in training: {len(seen_speakers)} of {len(test_speakers)}.")
    return not (anonymous_count or seen_speakers), notes


def _normalize_corpus_name(name: str) -> str:
    """Map both CREMA-D and cremad to cremad."""
    return re.sub(r"[\W_]", "", name.casefold()) or name


def _hash_files(paths: set[Path], progress: ProgressCallback) -> dict[Path, str]:
    digests = {}
    for completed_count, path in enumerate(paths, 1):
        with suppress(OSError):  # Scoring reports unreadable files.
            digests[path] = compute_digest(path.read_bytes())
        progress("Checking for training clips", completed_count, len(paths))
    return digests
