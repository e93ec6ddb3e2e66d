"""`tonewise reproduce`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from tonewise.apps.cli.corpus_options import print_corpus_warnings
from tonewise.apps.cli.options import ClusterOption, SettingsOption, ThreadsOption, parse_settings
from tonewise.apps.cli.output import validate_output_paths
from tonewise.apps.cli.progress import show_progress_bars
from tonewise.apps.cli.reports import exit_if_unreadable, print_result, save_outputs
from tonewise.apps.cli.training_options import DeviceOption
from tonewise.experiments.papers import STUDIES


def reproduce(
    paper: Annotated[str, typer.Argument(metavar="PAPER", help=f"One of {', '.join(STUDIES)}.")],
    path: Annotated[Path, typer.Option("--corpus", metavar="PATH", help="Corpus directory or manifest.")],
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="DIRECTORY", help="Output directory. Default: PAPER-CORPUS."),
    ] = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="VARIANT", help="Train only this variant; may be repeated.")
    ] = None,
    settings: SettingsOption = None,
    split: Annotated[
        Literal["random", "speakers"] | None,
        typer.Option(help="Run only the random or only the speaker-independent split. Default: both."),
    ] = None,
    folds: Annotated[
        int | None, typer.Option(metavar="N", min=2, help="Fold count. Default: the paper's, or 5.")
    ] = None,
    seeds: Annotated[int, typer.Option(metavar="N", min=1, help="Repeat every experiment with N seeds.")] = 1,
    device: DeviceOption = "cpu",
    threads: ThreadsOption = None,
    cluster: ClusterOption = None,
) -> None:
    """Run a paper's experiments and compare them with its scores. Rerun the command to resume."""
    from tonewise.experiments import reproduce as experiment
    from tonewise.experiments.papers import report
    from tonewise.experiments.papers.study import load_study

    corpus = print_corpus_warnings(experiment.read_paper_corpus(load_study(paper), path))
    output_directory = output or Path(f"{paper}-{corpus.name}")
    report_path = output_directory / report.REPORT_FILENAME
    output_paths = [output_directory / report.RESULTS_FILENAME, report_path]
    validate_output_paths(output_paths, input_paths=[path], create_directories=True)
    with show_progress_bars() as progress:
        reproduction = experiment.reproduce(
            paper,
            corpus,
            only=only or (),
            settings=parse_settings(settings),
            split=split,
            folds=folds,
            seeds=seeds,
            device=device,
            threads=threads,
            cluster=cluster,
            progress=progress,
        )
    is_saved = save_outputs((output_directory, partial(report.save_reproduction, reproduction)))
    notes = report.build_notes(reproduction)
    if is_saved:
        notes.append(f"The report is {report_path}.")
    print_result(reproduction, f"{paper} on {corpus.name}", report.build_tables(reproduction), notes)
    exit_if_unreadable(reproduction.results[0].runs[0].skipped, corpus)
    if not is_saved:
        raise typer.Exit(1)
