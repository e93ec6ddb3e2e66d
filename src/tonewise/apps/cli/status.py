"""The final status of each input (done, silent or failed), on stderr and in the `--status` file."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from tonewise.apps.cli.console import print_error, print_notice, stderr
from tonewise.runtime.formats import encode_utf8
from tonewise.runtime.formats.csv import format_csv_row
from tonewise.runtime.inference.analysis import Analysis
from tonewise.runtime.types import Span
from tonewise.runtime.utils.files import write_atomically

STATUSES = ("done", "silent", "failed")


class StatusWriter:
    def __init__(self, file: BinaryIO | None, *, multiple_inputs: bool) -> None:
        self.status_counts: Counter[str] = Counter()
        self._file, self._multiple_inputs = file, multiple_inputs
        self._span_count = self._speech_span_count = 0
        self._write_row("file", "status", "duration", "spans", "problem")

    def track_analyses(self, analyses: Iterable[Analysis]) -> Iterator[Analysis]:
        """Yield each analysis, and record its status once the consumer has finished with it."""
        for analysis in analyses:
            self._span_count = self._speech_span_count = 0
            analysis.spans = self._count_spans(analysis.spans)
            yield analysis
            error_message = analysis.error_message
            status = "failed" if error_message else "done" if self._speech_span_count else "silent"
            self.status_counts[status] += 1
            self._write_row(
                analysis.file, status, round(analysis.duration_s, 3), self._span_count, error_message
            )
            for notice in analysis.notices:
                print_notice(f"{analysis.file}: {notice}")
            if error_message:
                print_error(error_message)
            elif self._multiple_inputs and not self._span_count:  # Most formats omit a file without spans.
                print_notice(f"{analysis.file}: silent")

    def _count_spans(self, spans: Iterable[Span]) -> Iterator[Span]:
        for span in spans:
            self._span_count += 1
            self._speech_span_count += span.emotion is not None
            yield span

    def _write_row(self, *cells: object) -> None:
        if self._file:
            self._file.write(encode_utf8(format_csv_row(*cells)))


@contextmanager
def open_status_writer(
    path: Path | None, register_temporary_file: Callable[[Path], None], *, multiple_inputs: bool
) -> Iterator[StatusWriter]:
    with ExitStack() as stack:
        file = None
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            temporary_path = stack.enter_context(write_atomically(path))
            register_temporary_file(temporary_path)
            file = stack.enter_context(temporary_path.open("wb"))
        writer = StatusWriter(file, multiple_inputs=multiple_inputs)
        yield writer
    if multiple_inputs and stderr.is_terminal:
        print_notice(", ".join(f"{writer.status_counts[status]:,} {status}" for status in STATUSES))
