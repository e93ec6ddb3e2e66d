"""Progress bars on stderr, shown only on a terminal and only after PROGRESS_DELAY_S."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from tonewise.apps.cli.console import stderr
from tonewise.runtime.utils.progress import ProgressCallback, ignore_progress
from tonewise.runtime.utils.text import replace_control_characters

PROGRESS_DELAY_S = 0.5


@contextmanager
def show_progress_bars() -> Iterator[ProgressCallback]:
    if not stderr.is_terminal:
        yield ignore_progress
        return

    from rich import progress as rich_progress

    bars = rich_progress.Progress(
        rich_progress.TextColumn("{task.description}", markup=False),
        rich_progress.BarColumn(),
        rich_progress.TaskProgressColumn(),
        rich_progress.TimeRemainingColumn(),
        console=stderr,
        transient=True,
        redirect_stdout=False,  # Results must stay on stdout.
    )
    task_ids: dict[str, rich_progress.TaskID] = {}
    display_time = time.monotonic() + PROGRESS_DELAY_S
    lock = threading.Lock()

    def update_progress(task: str, completed: float, total: float | None) -> None:
        with lock:
            if total is not None and completed >= total:
                if task in task_ids:
                    bars.remove_task(task_ids.pop(task))
            elif time.monotonic() > display_time:
                if task not in task_ids:
                    task_ids[task] = bars.add_task(replace_control_characters(task))
                bars.update(task_ids[task], completed=completed, total=total)
            if task_ids:
                bars.start()
            else:  # Release the terminal, so that results can be printed.
                bars.live.stop()

    try:
        yield update_progress
    finally:
        bars.live.stop()
