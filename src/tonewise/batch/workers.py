"""Worker processes, which confine a decoder hang or crash to the file that caused it.

The standard pools are unsuitable: one dead process fails all of a pool's work, none can stop a hung task, and
their spawned processes import the caller's `__main__` module.
"""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from multiprocessing.reduction import send_handle
from typing import Any

from tonewise.batch.worker_main import (
    TIMEOUT_EXIT_STATUS,
    ProgressState,
    TaskHandler,
    WorkerMessage,
    run_forked_worker,
)
from tonewise.runtime.errors import TonewiseError

# The first failure may be unrelated to the file: memory ran out, or the process was suspended.
MAX_ATTEMPTS = 2
POLL_INTERVAL_S = 0.05


class WorkerLostError(Exception):
    """A worker crashed or timed out during a task."""


class TaskCancelledError(Exception):
    """The caller cancelled a task, or the pool is shutting down."""


class Worker:
    """One long-lived process that runs `handler` on one task at a time.

    A forked worker starts immediately and shares the model's memory, but is safe only on Linux and only if no
    other thread holds a lock that it needs. Otherwise the worker is a new interpreter.
    """

    def __init__(self, handler: TaskHandler, timeout_s: float, *, fork: bool = False) -> None:
        self.is_ready = False
        self._timeout_s = timeout_s
        self.connection: Any
        child_connection: Any
        self.connection, child_connection = multiprocessing.Pipe()
        self._process: BaseProcess | subprocess.Popen[bytes]
        if fork and sys.platform == "linux":
            with child_connection:
                self._process = multiprocessing.get_context("fork").Process(
                    target=run_forked_worker, args=(child_connection, handler, timeout_s), daemon=True
                )
                self._process.start()
        else:
            with child_connection:
                self._process = _spawn_process(child_connection)
            with suppress(OSError):  # `receive_message` reports a dead worker.
                self.connection.send((handler, timeout_s))

    def submit_task(self, task: object, descriptors: Sequence[int] = ()) -> None:
        """Send `task`, and duplicates of `descriptors`, which the handler finds in `TaskContext.files`."""
        with suppress(OSError, RuntimeError):  # `receive_message` reports a dead worker.
            self.connection.send((task, len(descriptors)))
            for handle in descriptors:
                if sys.platform == "win32":
                    import msvcrt

                    handle = msvcrt.get_osfhandle(handle)
                send_handle(self.connection, handle, self._process.pid)

    def receive_message(self) -> WorkerMessage:
        """Block until the next message. Raise WorkerLostError if the process has died."""
        try:
            message: WorkerMessage = self.connection.recv()
        except (EOFError, OSError):
            raise self._make_exit_error(self.close()) from None
        if message.error and not self.is_ready:
            raise message.error
        self.is_ready = True
        return message

    def close(self) -> int:
        """Kill the process and return its exit status."""
        process = self._process
        process.kill()
        self.connection.close()
        if isinstance(process, subprocess.Popen):
            with process:  # Closes its stdin.
                return process.wait()
        process.join()
        return process.exitcode or 0

    def _make_exit_error(self, status: int) -> Exception:
        if status < 0:
            return WorkerLostError(f"crashed the decoder ({signal.strsignal(-status)})")
        if not self.is_ready:
            return TonewiseError(f"a worker process failed to start (exit status {status})")
        if status == TIMEOUT_EXIT_STATUS:
            return WorkerLostError(
                f"decoding made no progress for {self._timeout_s:g} s; if storage is slow, increase --timeout"
            )
        return WorkerLostError(f"crashed the decoder (exit status {status})")


def _spawn_process(connection: Connection) -> subprocess.Popen[bytes]:
    handle = connection.fileno()
    options: dict[str, Any]
    if sys.platform == "win32":
        os.set_handle_inheritable(handle, True)
        options = {"startupinfo": subprocess.STARTUPINFO(lpAttributeList={"handle_list": [handle]})}
    else:  # In its own session, a terminal's Ctrl-C cannot interrupt the worker's imports.
        options = {"pass_fds": [handle], "start_new_session": True}
    code = f"from {run_forked_worker.__module__} import run_spawned_worker; run_spawned_worker({handle})"
    return subprocess.Popen(
        [sys.executable, "-P", "-c", code],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        **options,
    )


def run_in_workers[Task](
    start_worker: Callable[[], Worker], tasks: Iterable[Task], worker_count: int
) -> Generator[tuple[Task, WorkerMessage | WorkerLostError], None, None]:
    """Yield each task with its heartbeats, then its final message or error. Closing kills the workers."""
    pending_tasks = iter(tasks)
    assignments: dict[object, tuple[Worker, Task, int]] = {}  # By connection; the integer is the attempt.

    def assign_task(task: Task | None, worker: Worker | None = None, attempt: int = 1) -> None:
        if task is not None:
            worker = worker or start_worker()
            assignments[worker.connection] = worker, task, attempt
            worker.submit_task(task)
        elif worker:
            del assignments[worker.connection]
            worker.close()

    try:
        for _ in range(worker_count):
            assign_task(next(pending_tasks, None))
        while assignments:
            for connection in wait([worker.connection for worker, _, _ in assignments.values()]):
                worker, task, attempt = assignments[connection]
                try:
                    message = worker.receive_message()
                except WorkerLostError as error:
                    del assignments[connection]
                    if attempt < MAX_ATTEMPTS:
                        assign_task(task, attempt=attempt + 1)
                    else:
                        assign_task(next(pending_tasks, None))
                        yield task, error
                else:
                    if message.is_final:
                        assign_task(next(pending_tasks, None), worker)
                    yield task, message
    finally:
        for worker, _, _ in assignments.values():
            worker.close()


class WorkerPool:
    """Spawned workers for a threaded program. It grows to the number of concurrent `run_task` calls."""

    def __init__(self, handler: TaskHandler, timeout_s: float) -> None:
        self._handler, self._timeout_s = handler, timeout_s
        self._idle_workers: list[Worker] = []
        self._lock = threading.Lock()
        self._shutdown_timeout_s = float("inf")

    def start_workers(self, count: int) -> None:
        """Start workers in advance, without waiting until they are ready."""
        for _ in range(count):
            self._release_worker(Worker(self._handler, self._timeout_s))

    def run_task(
        self,
        task: object,
        descriptors: Sequence[int],
        *,
        on_progress: Callable[[ProgressState], None],
        cancelled: threading.Event,
    ) -> Any:
        """Return the handler's result or raise its error. Setting `cancelled` kills the task's worker."""
        with self._lock:
            worker = self._idle_workers.pop() if self._idle_workers else None
        for _ in range(MAX_ATTEMPTS - 1):
            with suppress(WorkerLostError):
                return self._attempt_task(worker, task, descriptors, on_progress, cancelled)
            worker = None
        return self._attempt_task(worker, task, descriptors, on_progress, cancelled)

    def begin_shutdown(self, timeout_s: float) -> None:
        """From now on, cancel any task that makes no progress for `timeout_s`."""
        self._shutdown_timeout_s = timeout_s

    def close(self) -> None:
        """Kill the idle workers. Call it once every `run_task` has returned."""
        with self._lock:
            while self._idle_workers:
                self._idle_workers.pop().close()

    def _attempt_task(
        self,
        worker: Worker | None,
        task: object,
        descriptors: Sequence[int],
        on_progress: Callable[[ProgressState], None],
        cancelled: threading.Event,
    ) -> Any:
        worker = worker or Worker(self._handler, self._timeout_s)
        try:
            if not worker.is_ready:  # Submitting a large task would block, and delay cancellation.
                self._wait_for_message(worker, cancelled)
            worker.submit_task(task, descriptors)
            message = WorkerMessage()
            while not message.is_final:
                message = self._wait_for_message(worker, cancelled)
                if message.progress:
                    on_progress(message.progress)
        except BaseException:
            worker.close()
            raise
        self._release_worker(worker)
        if message.error:
            raise message.error
        return message.result

    def _release_worker(self, worker: Worker) -> None:
        with self._lock:
            self._idle_workers.append(worker)

    def _wait_for_message(self, worker: Worker, cancelled: threading.Event) -> WorkerMessage:
        start_time = time.monotonic()
        while not cancelled.is_set():
            if worker.connection.poll(POLL_INTERVAL_S):
                return worker.receive_message()
            if worker.is_ready and time.monotonic() - start_time > self._shutdown_timeout_s:
                break
        raise TaskCancelledError
