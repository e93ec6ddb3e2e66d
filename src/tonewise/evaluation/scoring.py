"""Evaluation of a model file on labeled clips, through the production inference pipeline."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from tonewise.corpora import Corpus, Skipped, Utterance, read_corpus
from tonewise.corpora.columns import normalize_split
from tonewise.corpora.labels import normalize_label
from tonewise.corpora.loading import map_utterances
from tonewise.evaluation.leakage import check_training_overlap
from tonewise.evaluation.prediction import Prediction
from tonewise.evaluation.run import Run
from tonewise.runtime.audio.waveform import SAMPLE_RATE
from tonewise.runtime.errors import InputError, UsageError
from tonewise.runtime.inference.recognizer import Recognizer
from tonewise.runtime.utils.progress import ProgressCallback, ignore_progress

MAX_LABELS_IN_ERROR = 20


def predict_utterances(
    recognizer: Recognizer,
    utterances: Sequence[Utterance],
    *,
    fold: str | None = None,
    threads: int | None = None,
    progress: ProgressCallback = ignore_progress,
) -> tuple[list[Prediction], list[Skipped]]:
    """Return a prediction for each readable utterance, and the reason for skipping each of the others."""
    results, skipped = map_utterances(
        lambda samples: recognizer.classify(samples, sample_rate=SAMPLE_RATE).probabilities,
        utterances,
        task="Scoring" if fold is None else f"Scoring fold {fold}",
        threads=threads,
        progress=progress,
    )
    predictions = [
        Prediction.from_utterance(utterance, probabilities, fold=fold) for utterance, probabilities in results
    ]
    return predictions, skipped


def evaluate(
    corpus: Corpus | Path | str,
    model: Path | str | None = None,
    *,
    split: str | None = None,
    labels: Sequence[str] | None = None,
    open_set: bool = False,
    threads: int | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Run:
    """Score a model on the classes that it has in common with a corpus.

    Args:
        corpus: A corpus, or a path for `read_corpus`.
        model: The path of an ONNX model file. None selects the default model.
        split: "train", "validation" or "test". None scores every clip.
        labels: The classes to score. None scores all common classes.
        open_set: Let the model predict any of its classes. Predicting an unscored class is an error.
        threads: The number of clips scored in parallel. None uses all available cores.
        progress: Called with a task name, the completed count and the total count.

    Returns:
        One prediction per readable clip. Unreadable clips are listed in `Run.skipped`.

    Raises:
        UsageError: `split` or `labels` does not match the corpus or the model.
        InputError: The corpus is unreadable, or has too few classes in common with the model.
    """
    corpus = corpus if isinstance(corpus, Corpus) else read_corpus(Path(corpus))
    split = split and (normalize_split(split) or split)
    clips = _select_split(corpus, split)
    recognizer = Recognizer(model, threads=1, progress=progress)  # Parallelism is across clips.
    card = recognizer.card
    scored_labels, label_notes = _select_common_labels(card.labels, clips, labels)
    if len(scored_labels) < (1 if open_set else 2):
        corpus_labels = sorted({clip.emotion for clip in clips})[:MAX_LABELS_IN_ERROR]
        raise (UsageError if labels else InputError)(
            f"scoring needs at least 2 classes common to {corpus.name} ({', '.join(corpus_labels)}) and the "
            f"model ({', '.join(card.labels)}), got {scored_labels}; map classes with --merge, "
            "or score one class with --open-set"
        )
    output_labels = list(card.labels) if open_set else scored_labels
    if unscored_labels := ", ".join(label for label in card.labels if label not in scored_labels):
        label_notes.append(
            f"The model could also predict {unscored_labels}, which counts as an error."
            if open_set
            else f"The model could not predict {unscored_labels}; --open-set allows it."
        )

    clips = [clip for clip in clips if clip.emotion in scored_labels]
    speaker_independent, overlap_notes = check_training_overlap(card, corpus, clips, progress=progress)
    predictions, skipped = predict_utterances(
        recognizer.among(output_labels), clips, threads=threads, progress=progress
    )
    label_count = len(output_labels)
    label_set = (
        f"all {label_count} of the model's classes" if open_set else f"the {label_count} scored classes"
    )
    test_set = f"{split} split" if split else "whole corpus"
    return Run(
        corpus=corpus.name,
        recipe=card.recipe,
        model=card.name if model is None else Path(model).name,
        settings={name: value for name, value in card.settings.items() if name != "seed"},
        protocol=f"an existing model on the {test_set}, choosing among {label_set}",
        speaker_independent=speaker_independent,
        labels=output_labels,
        notes=[*overlap_notes, *label_notes, *corpus.notes],
        skipped=[*corpus.skipped, *skipped],
        predictions=predictions,
    )


def _select_split(corpus: Corpus, split: str | None) -> list[Utterance]:
    clips = [clip for clip in corpus.utterances if split in (None, clip.split)]
    if split is not None and not clips:
        valid_splits = ", ".join(sorted({clip.split for clip in corpus.utterances if clip.split})) or "none"
        raise UsageError(f"split must be one of {corpus.name}'s splits ({valid_splits}), got {split!r}")
    return clips


def _select_common_labels(
    model_labels: Sequence[str], clips: Sequence[Utterance], requested_labels: Sequence[str] | None
) -> tuple[list[str], list[str]]:
    """Return the labels to score, in the model's order, and notes on the clips that this excludes."""
    clip_counts = Counter(clip.emotion for clip in clips)
    common_labels = set(clip_counts).intersection(model_labels)
    selected = set(map(normalize_label, requested_labels)) if requested_labels else common_labels
    for source, valid_labels in (("model", set(model_labels)), ("corpus", set(clip_counts))):
        if missing := selected - valid_labels:
            raise UsageError(
                f"labels must be classes of the {source} ({', '.join(sorted(valid_labels))}), "
                f"got {min(missing)!r}"
            )
    excluded_by_reason = {
        "that the model lacks": set(clip_counts) - common_labels,
        "that were not requested": common_labels - selected,
    }
    notes = [
        f"Clips of classes {reason} are excluded: "
        + ", ".join(f"{label} ({clip_counts[label]})" for label in sorted(excluded))
        + "."
        for reason, excluded in excluded_by_reason.items()
        if excluded
    ]
    return [label for label in model_labels if label in selected], notes
