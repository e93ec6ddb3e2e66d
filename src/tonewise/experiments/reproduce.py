"""Runs a paper's experiments under its random split and under a speaker-independent split."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

from tonewise.corpora import Corpus, read_corpus
from tonewise.evaluation import splits
from tonewise.experiments.crossval import run_folds
from tonewise.experiments.papers.results import SPLITS, Reproduction, Split, VariantResult
from tonewise.experiments.papers.study import DEFAULT_VARIANT, Study, load_study
from tonewise.experiments.train import scan_corpus
from tonewise.runtime.errors import UsageError
from tonewise.runtime.utils.progress import ProgressCallback, ignore_progress
from tonewise.training.recipe import load_recipe
from tonewise.training.trainer import Trainer


def read_paper_corpus(study: Study, path: PathLike[str] | str) -> Corpus:
    """Read a corpus, restricted to the paper's subset if the study defines one for it."""
    corpus = read_corpus(path)
    return read_corpus(path, subset=subset) if (subset := study.subsets.get(corpus.name)) else corpus


def reproduce(
    paper: str,
    corpus: Corpus | PathLike[str] | str,
    *,
    only: Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
    split: Split | None = None,
    folds: int | None = None,
    seeds: int = 1,
    device: str = "cpu",
    threads: int | None = None,
    cluster: str | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Reproduction:
    """Cross-validate a paper's variants. As in `crossval`, completed folds are reused.

    Args:
        paper: A paper's recipe name, or `comparison`.
        corpus: A directory or manifest, restricted to the paper's subset; or a `Corpus`, used as it is.
        only: Names of the variants to train. Default: all.
        settings: Overrides for all recipes except `default`. A variant's settings take precedence.
        split: `random` or `speakers`. Default: both.
        folds: Number of folds. Default: the paper's for `random`, 5 for `speakers`.
        seeds: Number of repetitions, with the seeds 0 to `seeds - 1`.
        device: `cpu` or `cuda`.
        threads: CPU thread count. Default: the CPU quota.
        cluster: Address of a Ray cluster on which the folds train in parallel.
        progress: Called with a task name, the completed amount and the total.

    Returns:
        The results. `rows` has the metrics of each variant and split, as in results.json.
    """
    if seeds < 1:
        raise UsageError(f"seeds must be at least 1, got {seeds}")
    if split not in (None, *SPLITS):
        raise UsageError(f"split must be None or one of {', '.join(SPLITS)}, got {split!r}")
    study, experiments = load_study(paper), []
    for variant in study.select_variants(only):
        overrides = {} if variant.recipe == DEFAULT_VARIANT.recipe else dict(settings or {})
        recipe = load_recipe(variant.recipe or study.name, {**overrides, **variant.settings})
        recipe.inputs(recipe.settings)  # Validates every variant's settings before any training starts.
        for split_name in (split,) if split else SPLITS:
            experiments.append((recipe, VariantResult(variant, split_name, overrides)))

    corpus = corpus if isinstance(corpus, Corpus) else read_paper_corpus(study, corpus)
    scan = scan_corpus(corpus, threads=threads, progress=progress)
    for index, (recipe, result) in enumerate(experiments):
        for seed in range(seeds):
            progress("Experiments", index * seeds + seed, len(experiments) * seeds)
            trainer = Trainer(recipe, scan, seed=seed, device=device, threads=threads, progress=progress)
            fold_list, protocol = _make_study_folds(study, trainer, result.split, folds)
            run, fold_results = run_folds(trainer, corpus, fold_list, protocol, cluster)
            result.runs.append(run)
            result.fold_results.extend(fold_results)
    progress("Experiments", 1, 1)
    return Reproduction(study, corpus.name, [result for _, result in experiments])


def _make_study_folds(
    study: Study, trainer: Trainer, split: Split, fold_count: int | None
) -> tuple[list[splits.Fold], str]:
    """Return the folds and a description of their protocol."""
    clips, groups, seed = trainer.clips, trainer.duplicate_scan.groups, trainer.seed
    fold_count = fold_count or (study.random_fold_count if split == "random" else None)
    folds = splits.make_folds(clips, groups, split=split, fold_count=fold_count, seed=seed)
    protocol = splits.describe_protocol(clips, folds, split)
    if split == "speakers":
        return folds, protocol
    # The papers also validate on random clips, whereas the trainer would hold out entire speakers.
    fraction = study.validation_fraction or trainer.settings.validation_share
    anonymous_clips = [replace(clip, speaker=None) for clip in clips]
    for index, fold in enumerate(folds):
        train_indices, validation_indices = splits.split_validation(
            anonymous_clips, groups, fold.train, validation_share=fraction, seed=seed
        )
        folds[index] = replace(fold, train=train_indices, validation=validation_indices)
    return folds, f"{protocol}, {fraction:.0%} of the rest for validation"
