"""`tonewise evaluate`."""

from typing import Annotated

import typer

from tonewise.apps.cli.corpus_options import CorpusPath, Drop, Merge, Subset, load_corpus
from tonewise.apps.cli.options import ModelOption, ThreadsOption
from tonewise.apps.cli.progress import show_progress_bars
from tonewise.apps.cli.reports import (
    JsonOption,
    PredictionsOption,
    ReportOption,
    exit_if_unreadable,
    report_run,
    validate_report_paths,
)
from tonewise.runtime.utils.text import parse_labels


def evaluate(
    path: CorpusPath,
    model: ModelOption = None,
    split: Annotated[
        str | None, typer.Option(metavar="NAME", help="Score only the train, validation or test clips.")
    ] = None,
    labels: Annotated[str | None, typer.Option(metavar="A,B", help="Score these classes only.")] = None,
    open_set: Annotated[
        bool, typer.Option("--open-set", help="Let the model also predict classes that are not scored.")
    ] = False,
    merge: Merge = None,
    drop: Drop = None,
    subset: Subset = None,
    json: JsonOption = None,
    report: ReportOption = None,
    predictions: PredictionsOption = None,
    threads: ThreadsOption = None,
) -> None:
    """Score an existing model on a labeled corpus."""
    from tonewise.evaluation import scoring

    corpus = load_corpus(path, merge, drop, subset)
    validate_report_paths(
        json, report, predictions, inputs=[path, model, *(clip.path for clip in corpus.utterances)]
    )
    with show_progress_bars() as progress:
        run = scoring.evaluate(
            corpus,
            model,
            split=split,
            labels=parse_labels(labels),
            open_set=open_set,
            threads=threads,
            progress=progress,
        )
    report_run(run, json, report, predictions)
    exit_if_unreadable(run.skipped, corpus)
