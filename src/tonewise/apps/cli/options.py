"""Options that several commands share."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from tonewise.batch.inputs import STDIN
from tonewise.runtime.errors import UsageError

InputsArgument = Annotated[
    list[str], typer.Argument(metavar="INPUT...", help="Audio or video files, directories, or - for stdin.")
]
ModelOption = Annotated[
    Path | None, typer.Option(metavar="NAME|FILE", help="A packaged model's name, or a model file.")
]
LabelsOption = Annotated[
    str | None, typer.Option(metavar="A,B", help="Restrict predictions to these classes.")
]
SelfBaselineOption = Annotated[
    bool,
    typer.Option(help="Normalize each speaker by their earlier speech, or classify spans independently."),
]
ThreadsOption = Annotated[int | None, typer.Option(metavar="N", min=1, help="Default: one per core.")]
ClusterOption = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Distribute the work over a Ray cluster: HOST:PORT, or auto."),
]
SettingsOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a setting; may be repeated.")
]


def parse_settings(assignments: list[str] | None) -> dict[str, str]:
    settings = {}
    for assignment in assignments or []:
        key, separator, value = assignment.partition("=")
        if not separator:
            raise UsageError(f"--set {assignment}: expected KEY=VALUE")
        settings[key.strip()] = value.strip()
    return settings


def validate_stdin(inputs: Sequence[str | None]) -> None:
    if STDIN in inputs and os.isatty(0):
        raise UsageError("- reads audio from stdin, which is a terminal; pipe or redirect audio into it")
