"""`tonewise listen`."""

import json
import sys
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from pathlib import Path
from typing import Annotated

import typer

from tonewise import Recognizer
from tonewise.apps.cli.capture import list_microphones, open_microphone, open_stdin
from tonewise.apps.cli.console import stderr
from tonewise.apps.cli.live_view import ResultCallback, open_live_view
from tonewise.apps.cli.options import LabelsOption, ModelOption, SelfBaselineOption, validate_stdin
from tonewise.apps.cli.output import print_text
from tonewise.apps.cli.progress import show_progress_bars
from tonewise.apps.cli.signals import TERMINATION_SIGNALS, install_signal_handlers
from tonewise.runtime.audio.pcm import Encoding
from tonewise.runtime.audio.waveform import (
    EMPTY_WAVEFORM,
    MAX_CHANNELS,
    MAX_SAMPLE_RATE,
    MIN_SAMPLE_RATE,
    SAMPLE_RATE,
    Samples,
)
from tonewise.runtime.errors import UsageError
from tonewise.runtime.formats.text_table import Cell, TextTable
from tonewise.runtime.inference.partial_results import PartialResultStream, StreamResult
from tonewise.runtime.utils.text import parse_labels, replace_control_characters


def listen(
    source: Annotated[
        str | None, typer.Argument(metavar="[-]", help="- reads raw audio from stdin. Default: a microphone.")
    ] = None,
    device: Annotated[
        str | None, typer.Option(metavar="NAME", help="A microphone's index, or a substring of its name.")
    ] = None,
    list_devices: Annotated[bool, typer.Option("--list-devices", help="List the microphones.")] = False,
    sample_rate: Annotated[
        int | None,
        typer.Option(
            metavar="HZ",
            min=MIN_SAMPLE_RATE,
            max=MAX_SAMPLE_RATE,
            help="Default: 16000 on stdin, else the device's default rate.",
        ),
    ] = None,
    encoding: Annotated[Encoding, typer.Option(help="The sample encoding on stdin.")] = Encoding.PCM16,
    channels: Annotated[
        int, typer.Option(metavar="N", min=1, max=MAX_CHANNELS, help="The channel count; downmixed to mono.")
    ] = 1,
    format_name: Annotated[
        str | None,
        typer.Option("--format", metavar="NAME", help="table or jsonl. Default: table on a terminal."),
    ] = None,
    final_only: Annotated[bool, typer.Option("--final-only", help="Omit provisional results.")] = False,
    model: ModelOption = None,
    labels: LabelsOption = None,
    baseline: Annotated[
        list[Path] | None,
        typer.Option(metavar="AUDIO", help="Enrollment audio: the speaker's neutral speech. Repeatable."),
    ] = None,
    self_baseline: SelfBaselineOption = True,
) -> None:
    """Recognize emotion in live speech from a microphone or stdin."""
    if list_devices:
        _print_microphones()
        return
    if source not in (None, "-"):
        raise UsageError(
            f"the input must be - (stdin) or omitted, got {source}; for a file, run tonewise analyze {source}"
        )
    if source and device:
        raise UsageError(f"- (stdin) and --device are mutually exclusive, got --device {device}")
    validate_stdin([source])
    if format_name not in (None, "table", "jsonl"):
        raise UsageError(f"--format must be table or jsonl, got {format_name!r}")

    with show_progress_bars() as progress:
        recognizer = Recognizer(model, threads=1, labels=parse_labels(labels), progress=progress)
    recognizer = recognizer.with_self_baseline(self_baseline)
    if baseline:
        recognizer = recognizer.for_speaker(baseline)
    view: AbstractContextManager[ResultCallback] = nullcontext(_print_json_lines)
    if format_name == "table" or (format_name is None and sys.stdout.isatty()):
        view = open_live_view(recognizer.labels)
    input_context = (
        open_stdin(sample_rate or SAMPLE_RATE, encoding, channels)
        if source
        else open_microphone(device, sample_rate, channels)
    )
    with input_context as live_input, closing(_read_until_signal(live_input.blocks)) as blocks:
        stream = PartialResultStream(recognizer, live_input.sample_rate, provisional=not final_only)
        if stderr.is_terminal:
            input_name = replace_control_characters(live_input.name)
            stderr.print(f"Listening to {input_name}. Press Ctrl-C to stop.", style="dim")
        with view as show_results:
            try:
                for samples in blocks:
                    show_results(stream.push(samples), samples)
            finally:  # Flush the last span even if the microphone is disconnected.
                show_results(stream.finish(), EMPTY_WAVEFORM)


def _print_json_lines(results: list[StreamResult], samples: Samples) -> None:
    for result in results:
        print_text(json.dumps(result.to_dict()) + "\n")


def _read_until_signal(blocks: Iterator[Samples]) -> Generator[Samples, None, None]:
    """Stop at a termination signal. The first one interrupts a blocking read, but not inference."""
    is_reading = stop_requested = False

    def handle_signal(signal_number: int, frame: object) -> None:
        nonlocal stop_requested
        is_repeated, stop_requested = stop_requested, True
        if is_reading or is_repeated:
            raise KeyboardInterrupt

    with install_signal_handlers(TERMINATION_SIGNALS, handle_signal), suppress(KeyboardInterrupt):
        is_reading = True
        while not stop_requested and (block := next(blocks, None)) is not None:
            is_reading = False
            yield block
            is_reading = True


def _print_microphones() -> None:
    rows = [
        [
            Cell(str(microphone["index"]), align_right=True),
            Cell(microphone["name"]),
            Cell(microphone["host_api_name"], "dim"),
            Cell(f"{microphone['default_samplerate']:g} Hz", align_right=True),
            Cell("default" if microphone["is_default"] else "", "dim"),
        ]
        for microphone in list_microphones()
    ]
    print_text("".join(TextTable.from_stdout().format_rows(rows)))
