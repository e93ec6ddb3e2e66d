"""The `tonewise features` command."""

import json
import os
import sys
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from tonewise.apps.cli.console import print_error
from tonewise.apps.cli.inputs import (
    AudioStreamOption,
    ChannelsOption,
    EncodingOption,
    SampleRateOption,
    collect_inputs,
)
from tonewise.apps.cli.options import InputsArgument, SettingsOption, parse_settings, validate_stdin
from tonewise.apps.cli.output import print_text, validate_output_paths
from tonewise.apps.cli.progress import show_progress_bars
from tonewise.batch.inputs import STDIN, InputFile
from tonewise.features import FEATURES, Feature, Table, configure, extract
from tonewise.runtime.audio.recording import Recording
from tonewise.runtime.errors import InputError, UsageError
from tonewise.runtime.features.stft import split_into_blocks
from tonewise.runtime.formats import encode_utf8
from tonewise.runtime.formats.csv import format_csv_row
from tonewise.runtime.utils.files import write_atomically
from tonewise.runtime.utils.progress import ignore_progress

FileResults = Iterable[tuple[InputFile, Table]]


def features(
    inputs: InputsArgument,
    name: Annotated[
        str, typer.Option("--feature", "-f", metavar="NAME", help=f"{', '.join(FEATURES)}.")
    ] = "mfcc",
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="FILE", help="A .csv or .npz file. Default: CSV on stdout."),
    ] = None,
    settings: SettingsOption = None,
    denoise: Annotated[bool, typer.Option("--denoise", help="Apply spectral subtraction first.")] = False,
    trim: Annotated[bool, typer.Option("--trim", help="Remove silence first.")] = False,
    normalise: Annotated[
        bool, typer.Option("--normalise", help="Normalize each input's RMS level first.")
    ] = False,
    audio_stream: AudioStreamOption = None,
    encoding: EncodingOption = None,
    sample_rate: SampleRateOption = None,
    channels: ChannelsOption = None,
) -> None:
    """Extract MFCC, Mel, CQT, low-level descriptors or prosody to CSV or NPZ."""
    flags = {"denoise": denoise, "trim": trim, "normalise": normalise}
    overrides = {key: _parse_setting_value(key, text) for key, text in parse_settings(settings).items()}
    feature = configure(name.lower(), **flags | overrides)
    validate_stdin(inputs)
    output_path = _parse_output_path(output)
    input_files, error_messages = collect_inputs(inputs, encoding)
    validate_output_paths([output_path], input_paths=[input_file.file for input_file in input_files])

    with show_progress_bars() as update_bars:
        progress = ignore_progress if output_path is None and sys.stdout.isatty() else update_bars

        def extract_files() -> Iterator[tuple[InputFile, Table]]:
            for completed_count, input_file in enumerate(input_files, 1):
                is_stdin = input_file.file == STDIN
                recording = Recording(
                    sys.stdin.buffer if is_stdin else input_file.file,
                    audio_stream=audio_stream,
                    encoding=encoding,
                    sample_rate=sample_rate,
                    channels=channels,
                )
                try:
                    yield input_file, extract(recording, feature)
                except InputError as error:
                    error_messages.append(f"stdin: {error}" if is_stdin else str(error))
                    print_error(error_messages[-1])
                progress("Files", completed_count, len(input_files))

        results = extract_files()
        if first_result := next(results, None):  # If every input fails, an existing output is preserved.
            _write_results(chain([first_result], results), feature, output_path)
    if error_messages:
        raise typer.Exit(1)


def _parse_setting_value(key: str, text: str) -> Any:
    try:
        return json.loads(text.lower())
    except ValueError as error:
        raise UsageError(f"--set {key}={text}: expected KEY=VALUE, with a number, true or false") from error


def _parse_output_path(output: str | None) -> Path | None:
    """Return None for stdout."""
    if output is None or output == "-":
        return None
    path = Path(output)
    if path.suffix.lower() not in ("", ".csv", ".npz"):
        raise UsageError(f"--output must end in .csv or .npz, got {path}")
    if output.endswith(("/", os.sep)):
        raise UsageError(f"--output must be a file, got the directory {output}")
    return path


def _write_results(results: FileResults, feature: Feature, path: Path | None) -> None:
    if path is None:
        for text in _format_csv(results, feature):
            print_text(text)
        return
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        if path.suffix.lower() != ".npz":
            file.writelines(map(encode_utf8, _format_csv(results, feature)))
            return
        with zipfile.ZipFile(file, "w") as archive:  # `np.savez` would need all arrays in memory.
            for key, array in _generate_npz_entries(results, feature):
                with archive.open(f"{encode_utf8(key).decode()}.npy", "w", force_zip64=True) as entry:
                    np.save(entry, array)


def _format_csv(results: FileResults, feature: Feature) -> Iterator[str]:
    yield format_csv_row("file", *(["time_s"] if feature.is_sequence else []), *feature.columns)
    row_format = ",%.12g" * feature.is_sequence + ",%.7g" * len(feature.columns) + "\n"
    for input_file, table in results:
        file_cell = format_csv_row(input_file.file).removesuffix("\n")
        values, times_s = table.values.reshape(-1, len(feature.columns)), table.times_s
        for rows in split_into_blocks(values if times_s is None else np.column_stack([times_s, values])):
            yield "".join(file_cell + row_format % tuple(row) for row in rows.tolist())


def _generate_npz_entries(results: FileResults, feature: Feature) -> Iterator[tuple[str, Any]]:
    """Yield the metadata arrays, then each input's values under its name."""
    metadata = {
        "_columns": np.array(feature.columns),
        "_settings": np.array(json.dumps({"feature": feature.name, **asdict(feature)})),
    }
    yield from metadata.items()
    for input_file, table in results:
        yield input_file.name + "_" * (input_file.name in metadata), table.values
