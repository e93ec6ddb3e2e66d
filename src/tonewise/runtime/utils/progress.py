"""The callback through which long operations report progress. Only applications display it."""

from collections.abc import Callable

ProgressCallback = Callable[[str, float, float | None], None]
"""Receives a task's name, its completed amount, and its total (None if unknown)."""


def ignore_progress(task: str, completed: float, total: float | None) -> None:
    """The default callback, which does nothing."""
