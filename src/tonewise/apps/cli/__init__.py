"""The `tonewise` entry point. Each command NAME is the function `NAME` in `commands/NAME.py`."""

import os
import sys
from importlib import import_module

import typer

from tonewise.apps.cli.console import print_error
from tonewise.runtime.errors import TonewiseError, UsageError

COMMANDS = [
    "analyze",
    "listen",
    "serve",
    "robot",
    "info",
    "export",
    "corpus",
    "features",
    "evaluate",
    "train",
    "crossval",
    "compare",
    "reproduce",
]

# The top-level modules that each extra installs.
MODULES_BY_EXTRA = {
    "cluster": {"ray"},
    "evaluate": {"jinja2", "matplotlib", "pyarrow", "scipy", "sklearn", "yaml"},
    "mic": {"sounddevice"},
    "robot": {"qi"},
    "serve": {"fastapi", "prometheus_client", "starlette", "uvicorn", "websockets"},
    "train": {"lightning", "pydantic", "torch"},
}


def main() -> None:
    # A standard stream that is closed at start-up is None. Substitute an empty stdin and a read-only stdout.
    sys.stdin = sys.stdin or os.fdopen(os.open(os.devnull, os.O_RDONLY))
    sys.stdout = sys.stdout or os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        _build_app(sys.argv[1:2])()
    except UsageError as error:
        print_error(error)
        sys.exit(2)
    except TonewiseError as error:
        print_error(error)
        sys.exit(1)
    except OSError as error:
        print_error(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or error)
        try:
            sys.stdout.flush()
        except OSError:  # Python would flush again at exit, and print that error too.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except ModuleNotFoundError as error:
        extra = next((extra for extra, modules in MODULES_BY_EXTRA.items() if error.name in modules), None)
        if extra is None:
            raise
        if extra == "evaluate" and sys.argv[1] in ("train", "crossval", "reproduce"):
            extra = "train"  # It includes the evaluate extra, so one installation suffices.
        print_error(f"this requires the {extra} extra: in a clone of Tonewise, run pip install '.[{extra}]'")
        sys.exit(1)


def _build_app(arguments: list[str]) -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback(help="Recognize emotions in speech (angry, happy, sad, neutral...), with timestamps.")(
        lambda: None
    )
    # Importing only the requested command keeps start-up short.
    for name in [name for name in COMMANDS if name in arguments] or COMMANDS:
        app.command()(getattr(import_module(f"{__name__}.commands.{name}"), name))
    return app
