"""`analyze_files`: ordered, resumable analysis of many recordings."""

import hashlib
import math
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, cast

from tonewise.batch.inputs import InputFile, SkipCallback, expand_paths
from tonewise.batch.tasks import Task, TaskAnalyzer, TaskResult
from tonewise.runtime.errors import InputError, UsageError
from tonewise.runtime.formats.turn_index import TurnIndex
from tonewise.runtime.inference.analysis import Analysis, AnalysisOptions
from tonewise.runtime.inference.recognizer import Recognizer
from tonewise.runtime.types import Turn
from tonewise.runtime.utils.progress import ProgressCallback, ignore_progress

if TYPE_CHECKING:  # Analyzing one clip must not import sqlite3, multiprocessing or Ray.
    from tonewise.batch.journal import Journal

DEFAULT_TIMEOUT_S = 60
MAX_TIMEOUT_S = 86_400
MIN_MULTITHREADED_BYTES = 1 << 18
FILES_PROGRESS_TASK = "Files"

PathArgument = str | os.PathLike[str]


def analyze_files(
    paths: PathArgument | Iterable[PathArgument] | Sequence[InputFile],
    options: AnalysisOptions | None = None,
    *,
    recognizer: Recognizer | None = None,
    segments: PathArgument | TurnIndex | None = None,
    timeout_s: float = DEFAULT_TIMEOUT_S,
    cluster: str | None = None,
    journal: "Journal | None" = None,
    progress: ProgressCallback = ignore_progress,
    on_resume: Callable[[int, int], None] | None = None,
    on_skip: SkipCallback | None = None,
    fork: bool = False,
    lazy: bool = False,
) -> Generator[Analysis, None, None]:
    """Analyze recordings in worker processes, and yield one `Analysis` each in input order.

    The arguments are validated at the call, and decoding starts with the first iteration. Closing the
    generator stops the workers. An input that is missing or corrupt, or that hangs or crashes the decoder, is
    reported in its `error_message`, as is a directory that is unreadable or has no audio files.

    Args:
        paths: One path or several: files, directories to search recursively, or "-" for stdin.
        options: Default: `AnalysisOptions()`.
        recognizer: Default: a new one with the default model. Its `threads` is the number of workers.
        segments: A file or directory of turns (RTTM, SRT, WebVTT, TextGrid, ELAN or JSON), matched
            to the inputs by name.
        timeout_s: Seconds without decoding progress after which a worker is replaced.
        cluster: HOST:PORT of a Ray cluster's head node, or "auto".
        journal: From `tonewise.batch.journal.open_journal`, to reuse the results of an interrupted run.
        progress: Called with ("Files", completed count, total count), and for a long recording with its
            path, the seconds decoded, and the total seconds or None.
        on_resume: Called with the number of results found in `journal`, if any, and the number of inputs.
        on_skip: Called with each directory of `paths` that has files other than recordings, and their number
            by suffix.
        fork: On Linux, fork the workers, which is faster and shares the model's memory. Unsafe if other
            threads of the program may hold locks.
        lazy: Analyze a single input in this process, without a timeout, as its `spans` is iterated. The spans
            of stdin are then lazy too. Exhaust each `spans` before requesting the next analysis.

    Raises:
        UsageError: The arguments are invalid.
        InputError: A baseline or the `segments` file is unusable.
    """
    options = options or AnalysisOptions()
    if not 0 < timeout_s <= MAX_TIMEOUT_S:
        raise UsageError(f"timeout_s must be greater than 0 and at most {MAX_TIMEOUT_S}, got {timeout_s}")
    if options.whole and segments is not None:
        raise UsageError("whole=True and segments are mutually exclusive")
    inputs = _resolve_inputs(paths, options, on_skip)
    files = [input_file.file for input_file in inputs if not input_file.error_message]
    turn_index = TurnIndex(Path(segments), files) if isinstance(segments, str | os.PathLike) else segments
    options.validate_speakers(iterate_turns(turn_index, files))
    recognizer = options.configure_recognizer(recognizer or Recognizer(progress=progress))
    analyzer = TaskAnalyzer(recognizer, replace(options, baselines={}))  # Enroll once, not per file.
    batch = _Batch(analyzer, inputs, turn_index, timeout_s, cluster, progress, fork=fork, lazy=lazy)
    if lazy and len(inputs) == 1 and cluster is None:
        return (batch.analyze_in_process(input_file) for input_file in inputs)
    return batch.analyze_in_order(journal, on_resume)


def iterate_turns(turn_index: TurnIndex | None, files: Iterable[str]) -> Iterator[Turn]:
    """Yield the turns of all `files`. Errors are skipped here and reported in each file's analysis."""
    if turn_index is not None:
        for file in files:
            with suppress(InputError):
                yield from turn_index.get_turns(file)


def _resolve_inputs(
    paths: PathArgument | Iterable[PathArgument] | Sequence[InputFile],
    options: AnalysisOptions,
    on_skip: SkipCallback | None,
) -> list[InputFile]:
    entries = [paths] if isinstance(paths, str | bytes | os.PathLike) else list(paths)
    if all(isinstance(entry, InputFile) for entry in entries):
        return cast(list[InputFile], entries)
    for entry in entries:
        if not isinstance(entry, str | os.PathLike):
            raise UsageError(
                f"paths must hold str or os.PathLike values, got {type(entry).__name__}; "
                "use analyze_file for audio in memory"
            )
    return expand_paths(
        cast(list[PathArgument], entries), include_raw=options.encoding is not None, on_skip=on_skip
    )


@dataclass(frozen=True)
class _Batch:
    analyzer: TaskAnalyzer
    inputs: Sequence[InputFile]
    turn_index: TurnIndex | None
    timeout_s: float
    cluster: str | None
    progress: ProgressCallback
    fork: bool
    lazy: bool

    def analyze_in_process(self, input_file: InputFile) -> Analysis:
        task = self._make_task(input_file)._replace(thread_count=self.analyzer.recognizer.threads)
        return self.analyzer.analyze_task(task, self.progress, lazy=self.lazy)

    def analyze_in_order(
        self, journal: "Journal | None", on_resume: Callable[[int, int], None] | None
    ) -> Generator[Analysis, None, None]:
        """Results that arrive out of order wait in the journal, which keeps memory use flat."""
        from tonewise.batch.journal import open_journal

        fingerprint = "" if journal is None else self._compute_fingerprint()
        total_count = len(self.inputs)
        tasks = [  # Turns are added at submission, since those of a large archive may not fit in memory.
            None if input_file.is_process_local else self._make_keyed_task(input_file, fingerprint)
            for input_file in self.inputs
        ]
        with open_journal(None) if journal is None else nullcontext(journal) as journal:
            pending_tasks = [task for task in tasks if task and task.key not in journal]
            completed_count = sum(task is not None for task in tasks) - len(pending_tasks)
            if completed_count and on_resume:
                on_resume(completed_count, total_count)
            with closing(self._execute_tasks(pending_tasks)) as results:
                for input_file, task in zip(self.inputs, tasks, strict=True):
                    if task is None:
                        yield self.analyze_in_process(input_file)
                        completed_count += 1
                        continue
                    while task.key not in journal:
                        journal.add_result(next(results))
                        completed_count += 1
                        self.progress(FILES_PROGRESS_TASK, completed_count, total_count)
                    yield journal[task.key].to_analysis(input_file, self.analyzer.options)
        self.progress(FILES_PROGRESS_TASK, total_count, total_count)

    def _make_task(self, input_file: InputFile) -> Task:
        if input_file.error_message or self.turn_index is None:
            return Task(input_file, error_message=input_file.error_message)
        try:
            return Task(input_file, self.turn_index.get_turns(input_file.file))
        except InputError as error:
            return Task(input_file, error_message=str(error))

    def _make_keyed_task(self, input_file: InputFile, fingerprint: str) -> Task:
        """The key changes with the file, its turns and the settings."""
        try:
            status = os.stat(input_file.file)  # noqa: PTH116
            size_bytes, modified_ns = status.st_size, status.st_mtime_ns
        except OSError:
            size_bytes = modified_ns = 0
        task, path = self._make_task(input_file), os.path.abspath(input_file.file)  # noqa: PTH100
        key_fields = fingerprint, path, size_bytes, modified_ns, task.turns, task.error_message
        key = hashlib.sha256(ascii(key_fields).encode()).digest()[:16]
        return Task(input_file, key=key, size_bytes=size_bytes)

    def _compute_fingerprint(self) -> str:
        """Hash every setting that affects the results."""
        from importlib.metadata import version

        classifier, options = self.analyzer.recognizer.classifier, self.analyzer.options
        with classifier.model.path.open("rb") as model_file:
            model_digest = hashlib.file_digest(model_file, "sha256").digest()
        settings = (
            version("tonewise"),
            model_digest,
            classifier.labels,
            classifier.self_baseline,
            sorted(
                (ascii(key), output.duration_s, output.embedding.tobytes())
                for key, output in classifier.baselines.items()
            ),
            options.whole,
            options.split_channels,
            *(f"{name}={value}" for name, value in options.decoding.items() if value is not None),
        )
        return hashlib.sha256(ascii(settings).encode()).hexdigest()

    def _prepare_tasks(self, keyed_tasks: list[Task]) -> Iterator[Task]:
        """One thread per file is most efficient. A file that would finish far behind the others gets more."""
        remaining_bytes = sum(task.size_bytes for task in keyed_tasks)
        for task in keyed_tasks:
            thread_count = 1
            if task.size_bytes >= MIN_MULTITHREADED_BYTES and self.cluster is None:
                thread_count = math.ceil(self.analyzer.recognizer.threads * task.size_bytes / remaining_bytes)
            remaining_bytes -= task.size_bytes
            yield self._make_task(task.input_file)._replace(
                thread_count=thread_count, key=task.key, size_bytes=task.size_bytes
            )

    def _execute_tasks(self, keyed_tasks: list[Task]) -> Generator[TaskResult, None, None]:
        from tonewise.batch.executor import TaskExecutor

        executor = TaskExecutor(self.analyzer, self.timeout_s)
        tasks = self._prepare_tasks(keyed_tasks)
        if self.cluster is None:
            worker_count = self.analyzer.recognizer.threads
            yield from executor.run_locally(tasks, worker_count, self.progress, fork=self.fork)
        else:
            yield from executor.run_on_cluster(tasks, len(keyed_tasks), self.cluster)
