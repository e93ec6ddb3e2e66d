"""`tonewise robot`."""

import json
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from tonewise.apps.cli.console import print_notice
from tonewise.apps.cli.options import LabelsOption, ModelOption
from tonewise.apps.cli.output import print_text
from tonewise.apps.cli.progress import show_progress_bars
from tonewise.apps.cli.signals import TERMINATION_SIGNALS, filter_ignored_signals, install_signal_handlers
from tonewise.apps.robot.address import Address
from tonewise.apps.robot.event import Action, Event
from tonewise.apps.robot.qi_support import IS_QI_SUPPORTED
from tonewise.runtime.errors import InputError, TonewiseError, UsageError
from tonewise.runtime.utils.files import read_text
from tonewise.runtime.utils.text import parse_labels, replace_control_characters


class EventFormat(StrEnum):
    TABLE = "table"
    JSONL = "jsonl"


def robot(
    url: Annotated[
        str | None, typer.Argument(metavar="[URL]", help="The robot's address: tcp://HOST:9559.")
    ] = None,
    simulate: Annotated[
        Path | None, typer.Option(metavar="AUDIO", help="Play this file to a simulated robot in real time.")
    ] = None,
    reactions_path: Annotated[
        Path | None,
        typer.Option("--reactions", metavar="FILE", help="A TOML file that overrides the default reactions."),
    ] = None,
    print_reactions: Annotated[
        bool, typer.Option("--print-reactions", help="Print the default reactions as TOML.")
    ] = False,
    output_format: Annotated[
        EventFormat, typer.Option("--format", case_sensitive=False, help="The format of each event's line.")
    ] = EventFormat.TABLE,
    model: ModelOption = None,
    labels: LabelsOption = None,
    no_arms: Annotated[bool, typer.Option("--no-arms", help="Disable gestures.")] = False,
    keep_abilities: Annotated[
        bool,
        typer.Option("--keep-abilities", help="Keep autonomous awareness, blinking and background movement."),
    ] = False,
    listen: Annotated[
        str | None,
        typer.Option(
            metavar="HOST[:PORT]",
            help="The local address that receives audio. Default: the interface that routes to the robot.",
        ),
    ] = None,
    timeout_s: Annotated[
        float,
        typer.Option(
            "--timeout", metavar="SECONDS", help="Reconnect after this long without audio or a response."
        ),
    ] = 5,
    untyped_audio: Annotated[
        bool,
        typer.Option(
            "--untyped-audio", help="Register an untyped audio callback. Try this if no audio arrives."
        ),
    ] = False,
) -> None:
    """Make a NAO robot turn to the speaker and react to the recognized emotion."""
    from tonewise.apps.robot.reactions import DEFAULT_REACTIONS_PATH, read_reactions

    if print_reactions:
        print_text(read_text(DEFAULT_REACTIONS_PATH))
        return
    if (url is None) == (simulate is None):
        raise UsageError(
            "expected exactly one of URL, such as tcp://nao.local:9559, and --simulate AUDIO, "
            f"got {'neither' if url is None else 'both'}"
        )
    if simulate and untyped_audio:
        raise UsageError("--untyped-audio and --simulate are mutually exclusive: the simulator needs types")
    if not 1 <= timeout_s <= 600:
        raise UsageError(f"--timeout must be from 1 to 600 seconds, got {timeout_s:g}")
    robot_address = None if url is None else Address.parse(url)
    listen_address = None if listen is None else Address.parse(listen, default_port=0)
    if not (IS_QI_SUPPORTED or find_spec("qi")):
        raise TonewiseError(
            "the robot extra is unavailable on this platform: the qi library requires Python 3.12, "
            "on x86-64 Linux or an Apple silicon Mac"
        )

    from tonewise import Recognizer
    from tonewise.apps.robot.bridge import Bridge
    from tonewise.apps.robot.simulator import Simulator

    with show_progress_bars() as progress:
        recognizer = Recognizer(model, threads=1, labels=parse_labels(labels), progress=progress)
    reactions = read_reactions(reactions_path, recognizer.card.labels)
    format_event = _format_json if output_format == EventFormat.JSONL else _format_table_row

    with ExitStack() as stack:
        simulator, input_ended = None, threading.Event()
        if simulate is not None:
            simulator = stack.enter_context(closing(Simulator()))
            simulator.play_recording(simulate)
            robot_address, input_ended = simulator.address, simulator.playback_ended
        assert robot_address
        Bridge(
            robot_address=robot_address,
            recognizer=recognizer,
            reactions=reactions,
            on_event=lambda event: print_text(f"{format_event(event)}\n"),
            on_notice=lambda notice: print_notice(notice, ""),
            listen_address=listen_address,
            timeout_s=timeout_s,
            use_arms=not no_arms,
            pause_abilities=not keep_abilities,
            typed_audio=not untyped_audio,
            stop_requested=stack.enter_context(_capture_stop_signals()),
            input_ended=input_ended,
        ).run()
        if simulator and simulator.error_message:
            raise InputError(simulator.error_message)


@contextmanager
def _capture_stop_signals() -> Iterator[threading.Event]:
    """Set an event instead of raising, so that a second Ctrl-C cannot interrupt restoring the robot."""
    stop_requested = threading.Event()

    def handle_signal(*_: object) -> None:
        threading.Thread(target=stop_requested.set).start()  # The interrupted code may hold the event's lock.

    signal_numbers = [*TERMINATION_SIGNALS, *filter_ignored_signals(signal.SIGHUP)]
    with install_signal_handlers(signal_numbers, handle_signal):
        yield stop_requested


def _format_json(event: Event) -> str:
    return json.dumps(event.to_dict())


def _format_table_row(event: Event) -> str:
    span, action = event.span, event.result
    label = f"{span.emotion}{'?' if span.uncertain else ''}"
    prediction = f"{span.start:7.1f} s  {label:10} {span.confidence:4.0%}"
    if not isinstance(action, Action):
        return replace_control_characters(f"{prediction}  no reaction: {action}")
    yaw_deg, speaker = action.direction_deg, span.speaker or "the speaker"
    parts = [
        yaw_deg is not None and f"turns to {speaker} {abs(yaw_deg)}° {'right' if yaw_deg < 0 else 'left'}",
        f"eyes {action.eyes}",
        action.gesture,
        action.said and f'"{action.said}"',
    ]
    description = ", ".join(part for part in parts if part)
    return replace_control_characters(f"{prediction}  {action.reaction}: {description}")
