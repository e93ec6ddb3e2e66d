"""`tonewise crossval`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from tonewise.apps.cli.corpus_options import CorpusPath, Drop, Merge, Subset, load_corpus
from tonewise.apps.cli.options import ClusterOption, SettingsOption, ThreadsOption, parse_settings
from tonewise.apps.cli.progress import show_progress_bars
from tonewise.apps.cli.reports import (
    JsonOption,
    PredictionsOption,
    ReportOption,
    exit_if_unreadable,
    report_run,
    validate_report_paths,
)
from tonewise.apps.cli.training_options import DeviceOption, RecipeOption, SeedOption


def crossval(
    path: CorpusPath,
    recipe: RecipeOption = "default",
    settings: SettingsOption = None,
    split: Annotated[
        Literal["speakers", "random", "given"],
        typer.Option(help="Speaker-disjoint folds, random folds, or the corpus's predefined folds."),
    ] = "speakers",
    folds: Annotated[
        int | None, typer.Option(metavar="N", help="Fold count. Default: 5, or the speaker count if lower.")
    ] = None,
    merge: Merge = None,
    drop: Drop = None,
    subset: Subset = None,
    json: JsonOption = None,
    report: ReportOption = None,
    predictions: PredictionsOption = None,
    seed: SeedOption = 0,
    device: DeviceOption = "cpu",
    threads: ThreadsOption = None,
    cluster: ClusterOption = None,
) -> None:
    """Cross-validate a recipe. Rerun the command to resume."""
    from tonewise.experiments import crossval as experiment

    corpus = load_corpus(path, merge, drop, subset)
    input_paths = [path, Path(recipe), *(clip.path for clip in corpus.utterances)]
    validate_report_paths(json, report, predictions, inputs=input_paths)
    with show_progress_bars() as progress:
        run = experiment.crossval(
            corpus,
            recipe=recipe,
            settings=parse_settings(settings),
            split=split,
            folds=folds,
            seed=seed,
            device=device,
            threads=threads,
            cluster=cluster,
            progress=progress,
        )
    report_run(run, json, report, predictions)
    exit_if_unreadable(run.skipped, corpus)
