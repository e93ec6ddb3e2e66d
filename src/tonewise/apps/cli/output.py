"""Validation of output paths, and writing of results to stdout or to a file."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from tonewise.apps.cli.progress import PROGRESS_DELAY_S
from tonewise.runtime.audio.discovery import AUDIO_SUFFIXES
from tonewise.runtime.errors import UsageError
from tonewise.runtime.formats import encode_utf8
from tonewise.runtime.inference.analysis import Analysis
from tonewise.runtime.utils.files import add_filename_to_errors, write_atomically
from tonewise.runtime.utils.progress import ProgressCallback

Renderer = Callable[[Iterable[Analysis]], Iterable[str]]


class _DiscardOutput(Exception):
    """Aborts an atomic write, which leaves any existing file unchanged."""


def validate_output_paths(
    output_paths: Iterable[Path | None],
    *,
    input_paths: Iterable[str | Path],
    create_directories: bool = False,
    allow_onnx: bool = False,
) -> None:
    """Reject, before any work, an output that is not writable or is one of `input_paths`.

    Suffixes are checked too, because `-o *.wav` makes the first recording the output and not an input.
    """
    existing_outputs, resolved_paths = {}, set()
    for path in filter(None, output_paths):
        if path == Path("-"):
            raise UsageError("this output cannot be written to stdout; give a file name instead of -")
        if (suffix := path.suffix.lower()) in AUDIO_SUFFIXES or (suffix == ".onnx" and not allow_onnx):
            raise UsageError(f"{path} has the suffix of a recording or a model; choose another output name")
        if (resolved_path := path.resolve()) in resolved_paths:
            raise UsageError(f"{path}: two outputs have this path; choose distinct names")
        resolved_paths.add(resolved_path)
        if path.is_dir():
            raise UsageError(f"{path} is a directory; give a file name")
        if path.is_file():
            existing_outputs[_get_file_id(path)] = path
        directory = resolved_path.parent
        if create_directories:
            directory = next(parent for parent in resolved_path.parents if parent.exists())
        if not (path.exists() or directory.is_dir()):
            raise UsageError(f"{path}: cannot be written, since there is no directory {directory}")
        modified_paths = [path, directory] if path.is_file() else [path] if path.exists() else [directory]
        if not all(os.access(modified_path, os.W_OK) for modified_path in modified_paths):
            raise UsageError(f"{path}: no permission to write there")
    for input_path in input_paths if existing_outputs else ():
        with suppress(OSError):
            if conflict := existing_outputs.get(_get_file_id(input_path)):
                raise UsageError(f"{conflict} is also read by this command; choose another output name")


def _get_file_id(file: str | Path) -> tuple[int, int]:
    status = os.fstat(0) if file == "-" else Path(file).stat()
    return status.st_dev, status.st_ino


def print_text(text: str) -> None:
    """Write to stdout as UTF-8, regardless of the locale."""
    data = memoryview(encode_utf8(text))
    with add_filename_to_errors("stdout"):
        while data:  # With PYTHONUNBUFFERED, a full disk causes a partial write without an exception.
            data = data[sys.stdout.buffer.write(data) :]
        sys.stdout.buffer.flush()


class ResultWriter:
    """Writes results, and hides the progress bars while it prints to a terminal."""

    def __init__(self, progress: ProgressCallback, register_temporary_file: Callable[[Path], None]) -> None:
        self._progress = progress
        self._register_temporary_file = register_temporary_file
        self._active_tasks: set[str] = set()
        self._hidden_until = 0.0

    def report_progress(self, task: str, completed: float, total: float | None) -> None:
        is_finished = total is not None and completed >= total
        (self._active_tasks.discard if is_finished else self._active_tasks.add)(task)
        if is_finished or time.monotonic() > self._hidden_until:
            self._progress(task, completed, total)

    def write_analyses(self, analyses: Iterable[Analysis], render: Renderer, path: Path | None) -> None:
        """Write to `path`, or to stdout for None. Partial results alone never replace an existing file."""
        if path is None:
            self._print_chunks(render(analyses))
            return
        has_usable_result = False

        def track_results() -> Iterator[Analysis]:
            nonlocal has_usable_result
            for analysis in analyses:
                yield analysis
                if not analysis.error_message or (analysis.duration_s > 0 and not path.exists()):
                    has_usable_result = True

        path.parent.mkdir(parents=True, exist_ok=True)
        with (
            suppress(_DiscardOutput),
            write_atomically(path) as temporary_path,
            temporary_path.open("wb") as file,
        ):
            self._register_temporary_file(temporary_path)
            file.writelines(map(encode_utf8, render(track_results())))
            if not has_usable_result:
                raise _DiscardOutput

    def _print_chunks(self, chunks: Iterable[str]) -> None:
        is_terminal = sys.stdout.isatty()
        for chunk in chunks:
            if is_terminal:  # Scrolling results already indicate progress.
                self._hidden_until = time.monotonic() + PROGRESS_DELAY_S
                for task in list(self._active_tasks):
                    self.report_progress(task, 1, 1)
            print_text(chunk)
