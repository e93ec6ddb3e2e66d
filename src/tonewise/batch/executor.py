"""Execution of a batch's tasks in local workers or on a cluster. Results arrive in completion order."""

import math
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial

from tonewise.batch.tasks import Task, TaskAnalyzer, TaskResult
from tonewise.batch.worker_main import TaskContext
from tonewise.batch.workers import Worker, WorkerLostError, run_in_workers
from tonewise.runtime.errors import TonewiseError
from tonewise.runtime.utils.progress import ProgressCallback, ignore_progress

# A cluster receives tasks in chunks, to amortize the cost of scheduling.
MAX_CHUNK_FILES = 32
MAX_CHUNK_BYTES = 4 << 20
MIN_CHUNKS_PER_CORE = 4


@dataclass(frozen=True)
class TaskExecutor:
    analyzer: TaskAnalyzer
    timeout_s: float

    def run_locally(
        self, tasks: Iterable[Task], worker_count: int, progress: ProgressCallback, *, fork: bool
    ) -> Generator[TaskResult, None, None]:
        start_worker = partial(Worker, partial(_handle_task, self.analyzer), self.timeout_s, fork=fork)
        with closing(run_in_workers(start_worker, tasks, worker_count)) as messages:
            for task, message in messages:
                file = task.input_file.file
                if isinstance(message, WorkerLostError):
                    result = TaskResult(task.key, f"{file}: {message}")
                elif not message.is_final:
                    if message.progress:
                        progress(file, *message.progress)
                    continue
                elif isinstance(message.error, TonewiseError):  # A model error would fail every file.
                    raise message.error
                elif message.error:
                    result = TaskResult(task.key, f"{file}: analysis failed: {message.error}")
                else:
                    result = message.result
                progress(file, 1, 1)
                yield result

    def run_on_cluster(
        self, tasks: Iterable[Task], task_count: int, address: str
    ) -> Generator[TaskResult, None, None]:
        from tonewise.batch.cluster import connect_cluster

        cluster = connect_cluster(address)
        max_files = min(MAX_CHUNK_FILES, math.ceil(task_count / cluster.core_count / MIN_CHUNKS_PER_CORE))
        with closing(cluster.map_unordered(_run_chunk, self, _split_chunks(tasks, max_files))) as chunks:
            for _, results in chunks:
                yield from results


def _handle_task(analyzer: TaskAnalyzer, task: Task, context: TaskContext) -> TaskResult:
    analysis = analyzer.analyze_task(task, lambda _, *progress: context.report_progress(*progress))
    return TaskResult.from_analysis(task.key, analysis)


def _run_chunk(executor: TaskExecutor, tasks: list[Task]) -> list[TaskResult]:
    """Run on a node. It forks, because starting an interpreter would cost as much as the chunk."""
    return list(executor.run_locally(tasks, 1, ignore_progress, fork=True))


def _split_chunks(tasks: Iterable[Task], max_files: int) -> Iterator[list[Task]]:
    chunk: list[Task] = []
    for task in tasks:
        chunk.append(task)
        if len(chunk) >= max_files or sum(member.size_bytes for member in chunk) > MAX_CHUNK_BYTES:
            yield chunk
            chunk = []
    if chunk:
        yield chunk
