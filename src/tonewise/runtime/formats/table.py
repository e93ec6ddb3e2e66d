"""The human-readable `table` format."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from rich.cells import cell_len

from tonewise.runtime.formats import OutputFormat
from tonewise.runtime.formats.palette import assign_colors
from tonewise.runtime.formats.text_table import COLUMN_GAP, Cell, TextTable
from tonewise.runtime.inference.analysis import Analysis, TrackId, group_spans_by_track
from tonewise.runtime.inference.summary import Summary, compute_emotion_durations
from tonewise.runtime.types import DIMENSIONS, Span
from tonewise.runtime.utils.text import format_timestamp

NO_SPEECH = "no speech"
BAR_WIDTH = 10


def make_table_format(*, whole: bool, to_stdout: bool) -> OutputFormat:
    table = TextTable.from_stdout() if to_stdout else TextTable()
    format_spans = _format_file_results if whole else _format_timelines
    return OutputFormat(".txt", "text/plain", partial(format_spans, table), partial(_format_summary, table))


def format_prediction_cells(span: Span, colors: dict[str, str]) -> list[Cell]:
    """Return the emotion, bar and confidence cells. "?" and a thin bar show uncertainty without color."""
    if span.emotion is None or span.confidence is None:
        return [Cell(NO_SPEECH, "dim"), Cell(), Cell()]
    color = colors[span.emotion]
    return [
        Cell(f"{span.emotion}?", f"italic {color}")
        if span.uncertain
        else Cell(span.emotion, f"bold {color}"),
        Cell(_format_bar(span.confidence, BAR_WIDTH, "┄" if span.uncertain else "━"), color),
        Cell(f"{span.confidence:.0%}", "dim" if span.uncertain else "", align_right=True),
    ]


def format_dimension_cells(span: Span, *, named: bool = False) -> list[Cell]:
    """Return a cell for each of DIMENSIONS, empty without a value. `named` is for rows without a header."""
    return [
        Cell()
        if (value := getattr(span, name)) is None
        else Cell(f"{name} " * named + f"{value:+z.2f}", align_right=True)
        for name in DIMENSIONS
    ]


def format_alternative_cell(span: Span) -> Cell:
    """Return the second most probable class of an uncertain span, or an empty cell."""
    if not span.uncertain or len(span.probabilities) < 2:
        return Cell()
    emotion, probability = list(span.probabilities.items())[1]
    return Cell(f"or {emotion} {probability:.0%}", "dim")


def _format_timelines(table: TextTable, analyses: Iterable[Analysis], labels: Sequence[str]) -> Iterator[str]:
    colors = assign_colors(labels)
    separator = ""
    for analysis in analyses:
        spans = list(analysis.spans)
        if analysis.error_message and not spans:
            continue
        speech_s = sum(compute_emotion_durations(spans).values())
        parts = [separator, _format_heading(table, analysis, speech_s)]
        separator = "\n"
        if spans:
            has_text = any(span.text for span in spans)
            rows = [_format_span_cells(span, colors, has_text=has_text) for span in spans]
            header = ["start", "end", "channel", "speaker", "emotion", "confidence", "", *DIMENSIONS]
            header.append("text" * has_text)
            parts += ["\n", *table.format_rows(rows, header=header, indent=COLUMN_GAP)]
        if speech_s:
            for track, track_spans in group_spans_by_track(spans, analysis.channels).items():
                title = f"share of the speech{f' of {track}' if str(track) else ''}"
                parts += ["\n", COLUMN_GAP, table.apply_style(title, "dim"), "\n"]
                parts += table.format_rows(_format_distribution_rows(track_spans, colors), indent=COLUMN_GAP)
        yield "".join(parts)


def _format_heading(table: TextTable, analysis: Analysis, speech_s: float) -> str:
    duration = ("decoding failed at " if analysis.error_message else "") + format_timestamp(
        analysis.duration_s
    )
    speech = f"{format_timestamp(speech_s)} of speech" if speech_s else NO_SPEECH
    file_name = table.apply_style(str(analysis.file), "bold")
    return f"{file_name}{COLUMN_GAP}{table.apply_style(f'{duration}, {speech}', 'dim')}\n"


def _format_span_cells(span: Span, colors: dict[str, str], *, has_text: bool) -> list[Cell]:
    return [
        *(Cell(format_timestamp(time_s), align_right=True) for time_s in (span.start, span.end)),
        *_format_track_cells(TrackId(span.channel, span.speaker)),
        *format_prediction_cells(span, colors),
        *format_dimension_cells(span),
        Cell(span.text or "") if has_text else format_alternative_cell(span),
    ]


def _format_distribution_rows(spans: list[Span], colors: dict[str, str]) -> list[list[Cell]]:
    durations_s = compute_emotion_durations(spans)
    speech_s = sum(durations_s.values())
    return [
        [
            Cell(emotion, colors[emotion]),
            Cell(format_timestamp(duration_s), align_right=True),
            Cell(f"{duration_s / speech_s:4.0%}"),
            Cell(_format_bar(duration_s / speech_s, 3 * BAR_WIDTH), colors[emotion]),
        ]
        for emotion, duration_s in durations_s.items()
    ] or [[Cell(NO_SPEECH, "dim")]]


def _format_file_results(
    table: TextTable, analyses: Iterable[Analysis], labels: Sequence[str]
) -> Iterator[str]:
    """Stream one line per result. The file name is the last column, so all widths are known in advance."""
    colors = assign_colors(labels)
    widths = [max(len(NO_SPEECH), *(cell_len(label) + 1 for label in labels)), BAR_WIDTH, len("100%")]
    widths += map(len, DIMENSIONS)
    column_count = 0
    unwrapped_table = TextTable(table.color_system)  # A wrapped file name could not be copied.
    for analysis in analyses:
        for span in analysis.spans:
            channel_suffix = "" if span.channel is None else f"{COLUMN_GAP}channel {span.channel}"
            cells, header = format_prediction_cells(span, colors), ""
            dimension_cells = format_dimension_cells(span)
            if column_count > len(cells) or any(cell.text for cell in dimension_cells):
                cells += dimension_cells
            row_widths = [*widths[: len(cells)], 0]
            # Only a result with speech shows whether the model has dimensions, so the header may repeat once.
            if column_count != len(cells):
                column_count = len(cells)
                titles = [*["emotion", "confidence", "", *DIMENSIONS][:column_count], "file"]
                header = table.format_row([Cell(title, "dim") for title in titles], row_widths)
            cells.append(Cell(f"{analysis.file}{channel_suffix}"))
            yield header + unwrapped_table.format_row(cells, row_widths)


def _format_summary(table: TextTable, summaries: Sequence[Summary], labels: Sequence[str]) -> Iterator[str]:
    if not summaries:
        return
    emotion = summaries[0].sort
    color = assign_colors(labels)[emotion]
    header = [f"{emotion} peak", "", "file", "channel", "speaker", "speech", f"{emotion} at", "shares"]
    yield from table.format_rows(
        [_format_summary_cells(summary, color) for summary in summaries], header=header
    )


def _format_summary_cells(summary: Summary, color: str) -> list[Cell]:
    distribution = ", ".join(f"{emotion} {fraction:.0%}" for emotion, fraction in summary.shares.items())
    return [
        # The space keeps the column, whose header names the emotion, when every bar is empty.
        Cell(_format_bar(summary.strength, BAR_WIDTH) or " ", color),
        Cell(f"{summary.strength:.0%}" if summary.speech_s else "", align_right=True),
        Cell(str(summary.file), "bold"),
        *_format_track_cells(summary.track),
        Cell(format_timestamp(summary.speech_s), align_right=True),
        Cell(" ".join(format_timestamp(segment.start) for segment in summary.moments), color),
        Cell(distribution or NO_SPEECH),
    ]


def _format_track_cells(track: TrackId) -> list[Cell]:
    return [Cell("" if track.channel is None else str(track.channel)), Cell(track.speaker or "")]


def _format_bar(fraction: float, width: int, character: str = "━") -> str:
    return character * round(fraction * width)
