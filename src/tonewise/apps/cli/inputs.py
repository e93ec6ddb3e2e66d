"""The options and messages that concern input recordings, shared by `analyze` and `features`."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated

import typer

from tonewise.apps.cli.console import print_error, print_notice
from tonewise.batch.inputs import InputFile, find_inputs
from tonewise.runtime.audio.headerless import FileEncoding
from tonewise.runtime.audio.waveform import MAX_CHANNELS, MAX_SAMPLE_RATE, MIN_SAMPLE_RATE

MAX_LISTED_SUFFIXES = 5

AudioStreamOption = Annotated[
    int | None,
    typer.Option(metavar="N", min=0, help="The audio stream to read, from 0. Default: the one flagged so."),
]
EncodingOption = Annotated[
    FileEncoding | None,
    typer.Option(
        metavar="NAME", help=f"For headerless inputs: {', '.join(FileEncoding)}. Default: by extension."
    ),
]
SampleRateOption = Annotated[
    int | None,
    typer.Option(
        metavar="HZ",
        min=MIN_SAMPLE_RATE,
        max=MAX_SAMPLE_RATE,
        help="The sample rate of headerless inputs. Required for pcm16 and float32.",
    ),
]
ChannelsOption = Annotated[
    int | None,
    typer.Option(metavar="N", min=1, max=MAX_CHANNELS, help="The channel count of headerless inputs."),
]


def collect_inputs(arguments: Sequence[str], encoding: str | None) -> tuple[list[InputFile], list[str]]:
    """Return the results of `find_inputs`, after reporting skipped files and unusable directories."""
    input_files, error_messages = find_inputs(
        arguments, include_raw=encoding is not None, on_skip=_print_skip_notice
    )
    for error_message in error_messages:
        print_error(error_message)
    return input_files, error_messages


def _print_skip_notice(directory: str, counts_by_suffix: Counter[str]) -> None:
    groups = [
        f"{count:,} {suffix or 'without extension'}"
        for suffix, count in counts_by_suffix.most_common(MAX_LISTED_SUFFIXES)
    ]
    if len(counts_by_suffix) > MAX_LISTED_SUFFIXES:
        groups.append("...")
    total_count = counts_by_suffix.total()
    print_notice(
        f"{directory}: skipped {total_count:,} other file{'s' * (total_count > 1)} ({', '.join(groups)}); "
        "a file given by name is read whatever its extension"
    )
