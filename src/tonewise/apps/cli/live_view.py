"""The terminal view of `tonewise listen`: one row per span, above a level meter and the provisional span."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

import numpy as np
from rich.cells import cell_len
from rich.live import Live
from rich.text import Text

from tonewise.apps.cli.console import stdout
from tonewise.runtime.audio.waveform import Samples
from tonewise.runtime.formats.palette import assign_colors
from tonewise.runtime.formats.table import (
    BAR_WIDTH,
    format_alternative_cell,
    format_dimension_cells,
    format_prediction_cells,
)
from tonewise.runtime.formats.text_table import COLUMN_GAP, Cell, TextTable
from tonewise.runtime.inference.partial_results import StreamResult
from tonewise.runtime.utils.text import format_timestamp

TIMESTAMP_WIDTH = len("00:00.0")
METER_WIDTH = 2 * TIMESTAMP_WIDTH + len(COLUMN_GAP)
METER_RANGE_DB = 60
PEAK_DECAY = 0.8  # Per block.

ResultCallback = Callable[[list[StreamResult], Samples], None]
"""Receives the new results and the latest block of samples."""


@contextmanager
def open_live_view(labels: Sequence[str]) -> Iterator[ResultCallback]:
    table, colors = TextTable(TextTable.from_stdout().color_system), assign_colors(labels)
    column_widths = [max(cell_len(label) + 1 for label in labels), BAR_WIDTH, len("100%"), 0]
    provisional_cells: list[Cell] = []
    peak = 0.0

    def render_status_line() -> Text:
        level = round(METER_WIDTH * max(0, 1 + 20 * math.log10(min(peak, 1) + 1e-9) / METER_RANGE_DB))
        meter = Cell("▮" * level + "·" * (METER_WIDTH - level), "dim")
        cells = [meter, *(provisional_cells or [Cell("listening", "dim")])]
        return Text.from_ansi(table.format_row(cells, [METER_WIDTH, *column_widths]).rstrip(), no_wrap=True)

    def show_results(results: list[StreamResult], samples: Samples) -> None:
        nonlocal provisional_cells, peak
        peak = max(PEAK_DECAY * peak, float(np.abs(samples).max(initial=0)))
        for result in results:
            span = result.span
            prediction_cells = format_prediction_cells(span, colors)
            if result.provisional:
                provisional_cells = [*prediction_cells, Cell("provisional", "dim")]
                continue
            provisional_cells = []
            time_cells = [
                Cell(format_timestamp(time_s), align_right=True) for time_s in (span.start, span.end)
            ]
            dimension_cells = [cell for cell in format_dimension_cells(span, named=True) if cell.text]
            row = table.format_row(
                [*time_cells, *prediction_cells, *dimension_cells, format_alternative_cell(span)],
                [TIMESTAMP_WIDTH, TIMESTAMP_WIDTH, *column_widths[:-1], *[0] * len(dimension_cells), 0],
            )
            stdout.print(Text.from_ansi(row.rstrip()), soft_wrap=True)

    live = Live(console=stdout, get_renderable=render_status_line, refresh_per_second=12, transient=True)
    with live if stdout.is_terminal else nullcontext():
        yield show_results
