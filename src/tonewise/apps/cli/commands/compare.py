"""`tonewise compare`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from tonewise.apps.cli.console import print_error
from tonewise.apps.cli.reports import JsonOption, ReportOption, report_comparison, validate_report_paths
from tonewise.runtime.errors import InputError, UsageError


def compare(
    paths: Annotated[
        list[Path], typer.Argument(metavar="RUN...", help="Files saved by --json of crossval or evaluate.")
    ],
    json: JsonOption = None,
    report: ReportOption = None,
) -> None:
    """Compare saved runs, grouped over seeds, with paired significance tests."""
    from tonewise.evaluation import comparison
    from tonewise.evaluation.run import Run

    validate_report_paths(json, report, inputs=paths)
    # The shell expands `--json *.json` so that the first run becomes the output path.
    for output_path in filter(None, [json, report]):
        with suppress(InputError):
            if output_path.is_file() and Run.load(output_path):
                raise UsageError(f"{output_path} contains a saved run; choose another output path")
    runs = {}
    for path in paths:
        try:
            runs[str(path)] = Run.load(path)
        except InputError as error:
            print_error(error)
    if runs:
        report_comparison(comparison.compare(runs), json, report)
    if len(runs) < len(set(paths)):
        raise typer.Exit(1)
