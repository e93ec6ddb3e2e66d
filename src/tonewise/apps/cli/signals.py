"""Handling of SIGINT and SIGTERM."""

import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager

TERMINATION_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def install_signal_handlers(
    signal_numbers: Iterable[int], handler: Callable[[int, object], None]
) -> Iterator[None]:
    previous_handlers = {number: signal.signal(number, handler) for number in signal_numbers}
    try:
        yield
    finally:
        for number, previous_handler in previous_handlers.items():
            signal.signal(number, previous_handler)


def filter_ignored_signals(*signal_numbers: int) -> list[int]:
    """Drop the signals that the parent process set to be ignored, as nohup does."""
    return [number for number in signal_numbers if signal.getsignal(number) != signal.SIG_IGN]


def exit_on_signals() -> AbstractContextManager[None]:
    """Raise SystemExit on a termination signal, so that workers and temporary files are cleaned up."""
    signal_numbers = filter_ignored_signals(*TERMINATION_SIGNALS)
    return install_signal_handlers(signal_numbers, lambda number, frame: sys.exit(128 + number))
