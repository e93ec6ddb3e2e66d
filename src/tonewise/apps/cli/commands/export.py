"""`tonewise export`."""

import shutil
from pathlib import Path
from typing import Annotated

import typer

from tonewise.apps.cli.console import stderr
from tonewise.apps.cli.output import validate_output_paths
from tonewise.apps.cli.progress import show_progress_bars
from tonewise.runtime.models.registry import get_model_path
from tonewise.runtime.models.whisper import CHECKPOINT_FILENAME
from tonewise.runtime.utils.files import write_atomically
from tonewise.runtime.utils.text import replace_control_characters


def export(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL.onnx", help="The file to write.")],
    whisper_directory: Annotated[
        Path | None,
        typer.Option(
            "--whisper",
            metavar="DIR",
            exists=True,
            file_okay=False,
            help="A directory with openai/whisper-base's model.safetensors, to use instead of a download.",
        ),
    ] = None,
) -> None:
    """Write the default model as one file, for containers and offline machines."""
    input_paths = [whisper_directory / CHECKPOINT_FILENAME] if whisper_directory else []
    validate_output_paths([output], input_paths=input_paths, allow_onnx=True)
    with show_progress_bars() as progress:
        model_path = get_model_path(whisper_directory=whisper_directory, progress=progress)
    # Not `shutil.copyfile`, which rejects a pipe as its destination.
    with (
        model_path.open("rb") as source,
        write_atomically(output) as temporary_path,
        temporary_path.open("wb") as destination,
    ):
        shutil.copyfileobj(source, destination)
    size_mb = model_path.stat().st_size / 1e6
    message = f"Wrote {output} ({size_mb:.0f} MB). Use it with --model."
    stderr.print(replace_control_characters(message), soft_wrap=True)
