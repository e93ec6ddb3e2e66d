"""The child side of a worker process: its task loop, heartbeats and watchdog."""

import faulthandler
import multiprocessing
import multiprocessing.connection
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle
from typing import Any, BinaryIO, NamedTuple, NoReturn

from tonewise.runtime.errors import TonewiseError

HEARTBEAT_INTERVAL_S = 0.2
TIMEOUT_EXIT_STATUS = 1  # Set by faulthandler.
FAILURE_EXIT_STATUS = 70

ProgressState = tuple[float, float | None]  # The amount completed, and the total if it is known.


class TaskError(Exception):
    """A task raised an exception that is not a TonewiseError. The message is that exception's repr."""


class WorkerMessage(NamedTuple):
    """A heartbeat, or with `is_final` the end of a task. The first message signals readiness."""

    progress: ProgressState | None = None
    is_final: bool = False
    result: Any = None
    error: TonewiseError | TaskError | None = None


class TaskContext:
    """What a task handler receives besides its task: the attached files, and the watchdog's reset."""

    def __init__(self, connection: Connection, timeout_s: float) -> None:
        self.files: list[BinaryIO] = []
        self.progress: ProgressState | None = None
        self._connection, self._timeout_s = connection, timeout_s
        self._null_descriptor = os.open(os.devnull, os.O_WRONLY)
        self._next_heartbeat_time = 0.0

    def report_progress(self, completed: float, total: float | None) -> None:
        self.progress = completed, total
        self.send_heartbeat()

    def send_heartbeat(self) -> None:
        if time.monotonic() > self._next_heartbeat_time:
            self.send_message(WorkerMessage(self.progress))
            self.start_watchdog()

    def send_message(self, message: WorkerMessage) -> None:
        faulthandler.cancel_dump_traceback_later()  # Blocking on a slow parent must not time out.
        self._connection.send(message)

    def start_watchdog(self) -> None:
        """The watchdog is a C thread, so it fires even if a hung decoder holds the GIL."""
        self._next_heartbeat_time = time.monotonic() + HEARTBEAT_INTERVAL_S
        timeout_s = self._timeout_s + HEARTBEAT_INTERVAL_S
        faulthandler.dump_traceback_later(timeout_s, exit=True, file=self._null_descriptor)


TaskHandler = Callable[[Any, TaskContext], Any]


def run_forked_worker(connection: Connection, handler: TaskHandler, timeout_s: float) -> NoReturn:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # multiprocessing sends it when the parent exits.
    parent = multiprocessing.parent_process()
    assert parent is not None
    _run_until_parent_exits(connection, handler, timeout_s, parent.join)


def run_spawned_worker(handle: int) -> NoReturn:
    # A service manager signals all of a server's processes, and requests in progress should still finish.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    connection: Any
    if sys.platform == "win32":
        connection = multiprocessing.connection.PipeConnection(handle)
    else:
        connection = Connection(handle)
    with suppress(EOFError, OSError):
        try:
            handler, timeout_s = connection.recv()  # Unpickling loads the model.
        except TonewiseError as error:
            connection.send(WorkerMessage(error=error))
        else:  # The parent holds the other end of stdin and never writes to it.
            _run_until_parent_exits(connection, handler, timeout_s, lambda: os.read(0, 1))
    os._exit(FAILURE_EXIT_STATUS)


def _run_until_parent_exits(
    connection: Connection, handler: TaskHandler, timeout_s: float, wait_for_parent: Callable[[], object]
) -> NoReturn:
    def run_task_loop() -> None:
        try:
            context = TaskContext(connection, timeout_s)
            with suppress(EOFError, OSError):
                connection.send(WorkerMessage())
                while True:
                    context.send_message(_run_next_task(connection, handler, context))
        finally:
            os._exit(FAILURE_EXIT_STATUS)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C.
    threading.Thread(target=run_task_loop, daemon=True).start()
    wait_for_parent()
    os._exit(0)


def _run_next_task(connection: Connection, handler: TaskHandler, context: TaskContext) -> WorkerMessage:
    task, file_count = connection.recv()
    with ExitStack() as stack:
        context.files = [stack.enter_context(_receive_file(connection)) for _ in range(file_count)]
        context.progress = None
        context.start_watchdog()
        try:
            result = handler(task, context)
        except TonewiseError as error:
            return WorkerMessage(context.progress, is_final=True, error=error)
        except Exception as error:
            task_error = TaskError(repr(error))
            task_error.add_note(traceback.format_exc())
            return WorkerMessage(context.progress, is_final=True, error=task_error)
    return WorkerMessage(context.progress, is_final=True, result=result)


def _receive_file(connection: Connection) -> BinaryIO:
    handle = recv_handle(connection)
    if sys.platform == "win32":
        import msvcrt

        handle = msvcrt.open_osfhandle(handle, os.O_RDONLY)
    return os.fdopen(handle, "rb")
