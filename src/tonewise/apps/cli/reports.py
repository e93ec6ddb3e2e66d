"""Printing and saving of metrics, for the commands that score a model."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tonewise.apps.cli.console import print_error, stdout
from tonewise.apps.cli.output import validate_output_paths
from tonewise.runtime.errors import UsageError
from tonewise.runtime.formats.text_table import Cell, TextTable
from tonewise.runtime.utils.text import replace_control_characters

if TYPE_CHECKING:
    from tonewise.corpora import Corpus, Skipped
    from tonewise.evaluation.comparison import Comparison
    from tonewise.evaluation.run import Run
    from tonewise.evaluation.tables import Reportable, Table

JsonOption = Annotated[Path | None, typer.Option("--json", metavar="FILE", help="Save all metrics as JSON.")]
ReportOption = Annotated[
    Path | None, typer.Option("--report", metavar="FILE.html", help="Save a report with tables and charts.")
]
PredictionsOption = Annotated[
    Path | None, typer.Option("--predictions", metavar="FILE.csv", help="Save each clip's prediction.")
]

MAX_PRINTED_ERRORS = 10


def validate_report_paths(*outputs: Path | None, inputs: Iterable[Path | None]) -> None:
    """Reject an output that is unwritable or would overwrite an input, before any scoring starts.

    Inside an input directory, only earlier results may be overwritten: other files may belong to the corpus.
    """
    output_paths = [path for path in outputs if path]
    input_paths = {path for path in inputs if path}
    validate_output_paths(output_paths, input_paths=input_paths)
    for output_path in output_paths:
        is_in_input_directory = output_path.is_file() and any(
            path.is_dir() and output_path.resolve().is_relative_to(path.resolve()) for path in input_paths
        )
        if is_in_input_directory and not _is_result_file(output_path):
            raise UsageError(f"{output_path} may be part of the corpus; choose another output path")


def report_run(
    run: "Run", json_path: Path | None, report_path: Path | None, predictions_path: Path | None
) -> None:
    """Write the requested files and print the metrics."""
    from tonewise.evaluation import tables

    all_saved = save_outputs(
        (json_path, run.save),
        (predictions_path, run.save_predictions),
        (report_path, partial(_write_report, run)),
    )
    group_tables = (tables.build_group_table(run, group) for group in ("sex", "fold"))
    run_tables = [
        tables.build_scores_table(run),
        tables.build_class_table(run),
        tables.build_confusion_table(run),
        *(table for table in group_tables if len(table.rows) > 1),
    ]
    title = f"{run.name} on {run.corpus}: {tables.format_dataset_size(run)}"
    print_result(run, title, run_tables, tables.build_run_notes(run))
    _print_line(
        f"UA {tables.format_percent(run.ua)}%, WA {tables.format_percent(run.wa)}% "
        f"({run.protocol}; {tables.describe_independence(run)})",
        "bold" if run.speaker_independent else "bold red",
    )
    if not all_saved:
        raise typer.Exit(1)


def report_comparison(comparison: "Comparison", json_path: Path | None, report_path: Path | None) -> None:
    """Write the requested files and print the comparison."""
    from tonewise.evaluation import tables

    all_saved = save_outputs((json_path, comparison.save), (report_path, partial(_write_report, comparison)))
    comparison_tables = [
        tables.build_systems_table(comparison),
        tables.build_paired_tests_table(comparison),
        tables.build_recall_table(comparison),
    ]
    title = f"{comparison.corpus}: {tables.format_dataset_size(comparison.systems[0].first_run)}"
    print_result(comparison, title, comparison_tables, tables.build_comparison_notes(comparison))
    if not all_saved:
        raise typer.Exit(1)


def exit_if_unreadable(skipped: Sequence["Skipped"], corpus: "Corpus") -> None:
    """List the clips that failed to decode. `corpus.skipped` was already printed when the corpus loaded."""
    already_printed = set(corpus.skipped)
    unreadable = [entry for entry in skipped if entry not in already_printed]
    for entry in unreadable[:MAX_PRINTED_ERRORS]:
        print_error(f"{entry.item}: {entry.reason}")
    if len(unreadable) > MAX_PRINTED_ERRORS:
        print_error(f"{len(unreadable):,} clips in total could not be read")
    if unreadable:
        raise typer.Exit(1)


def save_outputs(*outputs: tuple[Path | None, Callable[[Path], None]]) -> bool:
    """Call each writer whose path is set, and return whether all succeeded. A failure stops no other."""
    all_saved = True
    for path, write in outputs:
        try:
            if path:
                write(path)
        except OSError as error:
            print_error(f"{path}: {error.strerror}")
            all_saved = False
    return all_saved


def print_result(result: "Reportable", title: str, tables: Sequence["Table"], notes: Sequence[str]) -> None:
    from tonewise.evaluation.tables import describe_independence

    _print_line(title, "bold")
    _print_line(
        f"Protocol: {result.protocol}; {describe_independence(result)}",
        "" if result.speaker_independent else "red",
    )
    for table in (table for table in tables if table.rows):
        _print_line("")
        _print_line(table.title, "bold")
        rows = [[Cell(text, align_right=column > 0) for column, text in enumerate(row)] for row in table.rows]
        stdout.file.writelines(TextTable.from_stdout().format_rows(rows, header=table.header))
        _print_line(table.caption, "dim")
    _print_line("")
    for note in notes:
        _print_line(note, "yellow")


def _is_result_file(path: Path) -> bool:
    from tonewise.evaluation.run import CSV_COLUMNS

    with path.open("rb") as file:
        header = file.read(200)
    return b'"tonewise-' in header or ",".join(CSV_COLUMNS).encode() in header


def _write_report(result: "Run | Comparison", path: Path) -> None:
    from tonewise.evaluation.report import write_report  # Imports matplotlib, which is slow.

    write_report(result, path)


def _print_line(text: str, style: str = "") -> None:
    stdout.print(replace_control_characters(text), style=style, soft_wrap=not stdout.is_terminal)
