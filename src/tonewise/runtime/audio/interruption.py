"""Keeping the main thread responsive to signals while FFmpeg runs."""

import threading
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress


def iterate_interruptibly[Item](
    items: Generator[Item, None, None], cancelled: threading.Event
) -> Iterator[Item]:
    """Advance `items` outside the main thread, and set `cancelled` if a signal handler raises meanwhile.

    The main thread is the only one that runs signal handlers. Inside FFmpeg it would not run them until the
    call returns, or PyAV would suppress their exception in an I/O callback.
    """
    try:
        while (item := _fetch_next_item(items, cancelled)) is not None:
            yield item
    finally:
        with suppress(ValueError):  # After a second signal, it is still running.
            items.close()


def _fetch_next_item[Item](items: Iterator[Item], cancelled: threading.Event) -> Item | None:
    if threading.current_thread() is not threading.main_thread():
        return next(items, None)
    with ThreadPoolExecutor(1) as pool:
        try:
            return pool.submit(lambda: next(items, None)).result()
        except BaseException:
            cancelled.set()
            raise
