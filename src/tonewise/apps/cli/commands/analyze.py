"""`tonewise analyze`."""

import os
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from tonewise.apps.cli.baselines import parse_baselines
from tonewise.apps.cli.console import print_notice
from tonewise.apps.cli.inputs import (
    AudioStreamOption,
    ChannelsOption,
    EncodingOption,
    SampleRateOption,
    collect_inputs,
)
from tonewise.apps.cli.options import (
    ClusterOption,
    InputsArgument,
    LabelsOption,
    ModelOption,
    SelfBaselineOption,
    ThreadsOption,
    validate_stdin,
)
from tonewise.apps.cli.output import ResultWriter, validate_output_paths
from tonewise.apps.cli.progress import show_progress_bars
from tonewise.apps.cli.signals import exit_on_signals
from tonewise.apps.cli.status import open_status_writer
from tonewise.batch.runner import DEFAULT_TIMEOUT_S, MAX_TIMEOUT_S, analyze_files, iterate_turns
from tonewise.runtime.errors import UsageError
from tonewise.runtime.formats import FORMATS, OutputFormat
from tonewise.runtime.formats.rendering import FORMAT_NAMES, render_analyses, resolve_format
from tonewise.runtime.formats.turn_index import TurnIndex
from tonewise.runtime.inference.analysis import AnalysisOptions
from tonewise.runtime.inference.recognizer import Recognizer
from tonewise.runtime.inference.summary import resolve_sort_emotion
from tonewise.runtime.utils.text import parse_labels


def analyze(
    inputs: InputsArgument,
    format_name: Annotated[
        str | None,
        typer.Option(
            "--format",
            metavar="NAME",
            help=f"{', '.join(FORMAT_NAMES)}. Default: from -o's extension, otherwise table.",
        ),
    ] = None,
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="PATH", help="A file, or a directory for one file per input."),
    ] = None,
    model: ModelOption = None,
    threads: ThreadsOption = None,
    whole: Annotated[
        bool, typer.Option("--whole", help="One result per input instead of a timeline.")
    ] = False,
    split_channels: Annotated[
        bool,
        typer.Option(
            "--split-channels", help="One timeline per channel, or per audio stream if there are several."
        ),
    ] = False,
    audio_stream: AudioStreamOption = None,
    encoding: EncodingOption = None,
    sample_rate: SampleRateOption = None,
    channels: ChannelsOption = None,
    segments: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH",
            help="Turns to use: RTTM, SRT, WebVTT, TextGrid, ELAN, a JSON transcript, "
            "or a directory matched by name.",
        ),
    ] = None,
    labels: LabelsOption = None,
    summary: Annotated[
        bool, typer.Option("--summary", help="One row per input and channel or speaker, ranked by --sort.")
    ] = False,
    sort: Annotated[
        str | None, typer.Option(metavar="EMOTION", help="The emotion that ranks --summary. Default: angry.")
    ] = None,
    baseline: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[WHO=]AUDIO",
            help="Enrollment audio: at least 2 s of the speaker's neutral speech; may be repeated. "
            "WHO is a speaker of --segments, or a channel index of --split-channels.",
        ),
    ] = None,
    self_baseline: SelfBaselineOption = True,
    status: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A CSV file with each input's status: done, silent or failed."),
    ] = None,
    timeout: Annotated[
        float,
        typer.Option(
            metavar="SECONDS",
            min=1,
            max=MAX_TIMEOUT_S,
            help="With several inputs, fail one whose decoding makes no progress for this long.",
        ),
    ] = DEFAULT_TIMEOUT_S,
    cluster: ClusterOption = None,
) -> None:
    """Recognize the emotions in recordings, with timestamps."""
    validate_stdin(inputs)
    baselines = parse_baselines(baseline or [], has_turns=bool(segments), split_channels=split_channels)
    options = AnalysisOptions(
        whole=whole,
        split_channels=split_channels,
        labels=parse_labels(labels),
        self_baseline=self_baseline,
        baselines=baselines,
        audio_stream=audio_stream,
        encoding=encoding,
        sample_rate=sample_rate,
        channels=channels,
    )
    output = None if output == "-" else output
    format_name = _resolve_format_name(format_name, output)
    output_format = resolve_format(
        format_name,
        whole=whole,
        segments=bool(segments),
        summary=summary,
        sort=bool(sort),
        option_prefix="--",
        to_stdout=output is None,
    )

    input_files, directory_errors = collect_inputs(inputs, encoding)
    if not input_files:
        raise typer.Exit(1)
    files = [input_file.file for input_file in input_files]
    turn_index = TurnIndex(segments, files) if segments else None
    options.validate_speakers(iterate_turns(turn_index, files))

    output_path = None if output is None else Path(output)
    is_directory = _is_output_directory(output, format_name, output_format, inputs, len(files))
    output_directory = output_path if is_directory else None
    if output_directory and summary:
        raise UsageError(
            f"-o {output_directory} is a directory, but --summary is one table; give a file name"
        )

    def get_output_path(name: str) -> Path | None:
        return output_directory / f"{name}{output_format.suffix}" if output_directory else output_path

    result_paths = [get_output_path(file.name) for file in input_files] if is_directory else [output_path]
    input_paths: list[str | Path] = [*files, *(file for group in baselines.values() for file in group)]
    input_paths += [*([model] if model else []), *(turn_index.paths if turn_index else [])]
    validate_output_paths([*result_paths, status], input_paths=input_paths, create_directories=is_directory)

    with show_progress_bars() as progress, exit_on_signals(), ExitStack() as stack:
        # Enroll before creating any output, so that an invalid baseline leaves nothing behind.
        recognizer = options.configure_recognizer(Recognizer(model, threads=threads, progress=progress))
        sort_emotion = resolve_sort_emotion(sort, recognizer.labels) if summary else None
        render = partial(render_analyses, output_format, labels=recognizer.labels, sort_emotion=sort_emotion)
        journal = None
        if output_path and (len(files) > 1 or cluster):
            from tonewise.batch.journal import open_journal

            if output_directory:
                output_directory.mkdir(parents=True, exist_ok=True)
            journal = stack.enter_context(open_journal(output_path))

        def register_temporary_file(role: str, path: Path) -> None:
            if journal is not None:
                journal.register_temporary_file(role, path)

        writer = ResultWriter(progress, partial(register_temporary_file, "results"))
        status_writer = stack.enter_context(
            open_status_writer(
                status, partial(register_temporary_file, "status"), multiple_inputs=len(files) > 1
            )
        )
        results = analyze_files(
            input_files,
            replace(options, baselines={}),
            recognizer=recognizer,
            segments=turn_index,
            timeout_s=timeout,
            cluster=cluster,
            journal=journal,
            progress=writer.report_progress,
            on_resume=_print_resume_notice,
            fork=True,
            lazy=True,
        )
        analyses = status_writer.track_analyses(stack.enter_context(closing(results)))
        if is_directory:
            for analysis in analyses:
                writer.write_analyses([analysis], render, get_output_path(analysis.name))
        else:
            writer.write_analyses(analyses, render, output_path)
    if directory_errors or status_writer.status_counts["failed"]:
        raise typer.Exit(1)


def _print_resume_notice(completed_count: int, total_count: int) -> None:
    print_notice(f"resuming: {completed_count:,} of {total_count:,} files are already complete")


def _resolve_format_name(requested_name: str | None, output: str | None) -> str:
    if requested_name is None:
        names_by_suffix = {output_format.suffix.lower(): name for name, output_format in FORMATS.items()}
        return names_by_suffix.get(Path(output or "").suffix.lower(), "table")
    if requested_name.lower() not in FORMAT_NAMES:
        raise UsageError(f"--format must be one of {', '.join(FORMAT_NAMES)}, got {requested_name}")
    return requested_name.lower()


def _is_output_directory(
    output: str | None,
    format_name: str,
    output_format: OutputFormat,
    arguments: Sequence[str],
    file_count: int,
) -> bool:
    """Return whether -o names a directory, which receives one file per input."""
    if output is not None and (output.endswith(("/", os.sep)) or Path(output).is_dir()):
        return True
    if not output_format.single_recording:
        return False
    if output is None or Path(output).suffix.lower() == output_format.suffix.lower() or Path(output).exists():
        if file_count > 1:
            raise UsageError(
                f"the format {format_name} holds one recording, got {file_count} inputs; "
                "give -o DIRECTORY for one file per input"
            )
        return False
    return file_count > 1 or any(map(os.path.isdir, arguments))
