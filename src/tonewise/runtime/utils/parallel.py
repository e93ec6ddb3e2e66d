"""The process's CPU quota, and an ordered thread map that leaves no idle threads."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

_CGROUP_V2_FILES = ("cpu.max",)
_CGROUP_V1_FILES = ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
_PREFETCH_ITEMS_PER_THREAD = 4


def get_cpu_quota(cgroup_root: Path = Path("/sys/fs/cgroup")) -> int:
    """Return the number of cores that CPU affinity and the cgroup limit allow."""
    core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for file_names in (_CGROUP_V2_FILES, _CGROUP_V1_FILES):
        with suppress(OSError, ValueError):  # The file is missing, or the quota is "max".
            text = " ".join((cgroup_root / file_name).read_text() for file_name in file_names)
            quota_us, period_us = map(int, text.split())
            if quota_us > 0:
                core_count = min(core_count, math.ceil(quota_us / period_us))
    return core_count


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], thread_count: int | None = None
) -> Iterator[Result]:
    """Like `map`, with bounded prefetching. The pool ends with the iteration, so a later fork is safe.

    If iterating over `items` raises, the results of the earlier items are yielded first.
    """
    thread_count = thread_count or get_cpu_quota()
    if thread_count == 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(thread_count)
    max_pending = _PREFETCH_ITEMS_PER_THREAD * thread_count
    pending: deque[Future[Result]] = deque()
    remaining_items = iter(items)
    try:
        while True:
            try:
                pending.append(pool.submit(function, next(remaining_items)))
            except Exception as error:
                yield from (future.result() for future in pending)
                if isinstance(error, StopIteration):
                    return
                raise
            while pending and (len(pending) > max_pending or pending[0].done()):
                yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
