"""Trains one model on one or more corpora."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from tonewise.corpora import Corpus, Skipped, read_corpus
from tonewise.corpora.utterance import concatenate_corpora
from tonewise.evaluation.copies import DuplicateScan, survey
from tonewise.evaluation.splits import split_for_training
from tonewise.runtime.errors import InputError
from tonewise.runtime.models.card import ModelCard
from tonewise.runtime.utils.files import write_atomically
from tonewise.runtime.utils.progress import ProgressCallback, ignore_progress
from tonewise.training.recipe import Recipe, load_recipe
from tonewise.training.trainer import Trainer

CorpusLike = Corpus | PathLike[str] | str


@dataclass(frozen=True)
class TrainingResult:
    card: ModelCard
    curve: list[dict[str, float]]  # Loss and UA per epoch.
    skipped: list[Skipped]  # Clips whose audio could not be read.


def resolve_corpus(corpus: CorpusLike | Sequence[CorpusLike]) -> Corpus:
    if isinstance(corpus, str | PathLike):
        return read_corpus(corpus)
    if isinstance(corpus, Corpus):
        return corpus
    return concatenate_corpora([resolve_corpus(source) for source in corpus])


def scan_corpus(corpus: Corpus, *, threads: int | None, progress: ProgressCallback) -> DuplicateScan:
    """Find the readable clips and their duplicate groups. Raises InputError if no clip is readable."""
    scan = survey(corpus.utterances, threads=threads, progress=progress)
    if not scan.utterances:
        failure = scan.skipped[0]
        raise InputError(f"{corpus.name}: no clip could be read ({failure.item}: {failure.reason})")
    return scan


def train(
    corpora: CorpusLike | Sequence[CorpusLike],
    output: PathLike[str] | str,
    *,
    recipe: str | Path | Recipe[Any] = "default",
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    device: str = "cpu",
    threads: int | None = None,
    progress: ProgressCallback = ignore_progress,
) -> TrainingResult:
    """Train a model and export it as an ONNX file for `Recognizer`. An interrupted run resumes.

    Args:
        corpora: One or more corpora, each a `Corpus`, directory or manifest. Their `test` clips are excluded.
        output: Path of the model file, which is written atomically.
        recipe: A packaged recipe's name, a Python file that defines `RECIPE`, or a `Recipe`.
        settings: Overrides of the recipe's settings, by `--set` key.
        seed: Seeds the validation split, initialization and batch order; from 0 to 2**32 - 1.
        device: `cpu` or `cuda`.
        threads: CPU thread count. Default: the CPU quota.
        progress: Called with a task name, the completed amount and the total.

    Returns:
        The model card, the learning curve and the clips that could not be read.
    """
    recipe, corpus = load_recipe(recipe, settings), resolve_corpus(corpora)
    # Opened first, so that an unwritable output fails before training.
    with write_atomically(Path(output)) as temporary_path:
        scan = scan_corpus(corpus, threads=threads, progress=progress)
        trainer = Trainer(recipe, scan, seed=seed, device=device, threads=threads, progress=progress)
        train_indices, validation_indices = split_for_training(
            scan.utterances, scan.groups, validation_share=recipe.settings.validation_share, seed=seed
        )
        model = trainer.fit(train_indices, validation_indices)
        notes = [*model.card.notes, *corpus.notes]
        if test_count := sum(clip.split == "test" for clip in corpus.utterances):
            notes.append(f"Clips marked test were kept out of training: {test_count}.")
        card = replace(model.card, name=Path(output).stem, notes=notes)
        temporary_path.write_bytes(trainer.export_model(replace(model, card=card)).SerializeToString())
    return TrainingResult(card, model.curve, scan.skipped)
