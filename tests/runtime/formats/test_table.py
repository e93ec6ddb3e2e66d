from rich.cells import cell_len
from rich.color import ColorSystem

from tests.runtime.formats.results import LABELS, make_analysis, make_span
from tonewise.runtime.formats.palette import assign_colors
from tonewise.runtime.formats.table import format_dimension_cells, make_table_format
from tonewise.runtime.formats.text_table import Cell, TextTable
from tonewise.runtime.inference.summary import summarize_analyses
from tonewise.runtime.types import Span


def render_table(*analyses, whole=False):
    return "".join(make_table_format(whole=whole, to_stdout=False).format_spans(analyses, LABELS))


def test_timeline_shows_uncertainty_shares_and_silence():
    spans = make_span(3.25, 6.25), make_span(3598.96, 3599.96, "sad", 0.4)
    assert render_table(
        make_analysis(*spans, duration_s=3601),
        make_analysis(name="quiet"),
        make_analysis(error_message="not audio"),
    ) == (
        """\
call.wav  1:00:01.0, 0:04.0 of speech

    start        end  emotion  confidence
   0:03.2     0:06.2  angry    ━━━━━━━━    80%
  59:59.0  1:00:00.0  sad?     ┄┄┄┄        40%  or angry 30%

  share of the speech
  angry  0:03.0   75%  ━━━━━━━━━━━━━━━━━━━━━━
  sad    0:01.0   25%  ━━━━━━━━

quiet.wav  0:10.0, no speech
"""
    )


def test_whole_prints_one_line_per_file():
    assert render_table(
        make_analysis(make_span(0, 1)), make_analysis(Span(0, 1, channel=1), name="quiet"), whole=True
    ) == (
        """\
emotion    confidence        file
angry      ━━━━━━━━     80%  call.wav
no speech                    quiet.wav  channel 1
"""
    )


def test_timeline_shows_dimensions():
    spans = (
        make_span(0, 1, arousal=0.5, valence=-0.001),
        make_span(1, 2, "sad", 0.4, arousal=-1, valence=-0.25),
    )
    assert render_table(make_analysis(*spans)).splitlines()[2:5] == [
        "   start     end  emotion  confidence       arousal  valence",
        "  0:00.0  0:01.0  angry    ━━━━━━━━    80%    +0.50    +0.00",
        "  0:01.0  0:02.0  sad?     ┄┄┄┄        40%    -1.00    -0.25  or angry 30%",
    ]
    assert [cell.text for cell in format_dimension_cells(spans[1], named=True)] == [
        "arousal -1.00",
        "valence -0.25",
    ]


def test_whole_adds_dimension_columns_at_first_result_that_has_them():
    spans = Span(0, 1), make_span(0, 1, arousal=0.5, valence=-0.25), Span(0, 1)
    assert render_table(*map(make_analysis, spans), whole=True) == (
        """\
emotion    confidence        file
no speech                    call.wav
emotion    confidence        arousal  valence  file
angry      ━━━━━━━━     80%    +0.50    -0.25  call.wav
no speech                                      call.wav
"""
    )


def test_summary_shows_peak_times():
    rows = summarize_analyses(
        [make_analysis(name="quiet"), make_analysis(make_span(0, 1, "sad"), make_span(61, 64))], sort="angry"
    )
    assert "".join(make_table_format(whole=False, to_stdout=False).format_summary(rows, LABELS)) == (
        """\
angry peak       file       speech  angry at  shares
━━━━━━━━    80%  call.wav   0:04.0  1:01.0    angry 75%, sad 25%
                 quiet.wav  0:00.0            no speech
"""
    )


def test_summary_names_sort_emotion_without_peaks():
    rows = summarize_analyses([make_analysis(make_span(0, 1, "sad", 0.99))], sort="angry")
    assert next(make_table_format(whole=False, to_stdout=False).format_summary(rows, LABELS)).startswith(
        "angry peak"
    )


def test_user_text_is_not_truncated_or_interpreted():
    transcript = "[red]long[/red] :smile: " * 20 + "end"
    text = render_table(
        make_analysis(make_span(0, 1, speaker="\x1b[2J", text=transcript), name="\x1b]0;title\x07")
    )
    assert transcript in text
    assert "\x1b" not in text


def test_terminal_output_is_colored_and_wrapped():
    rows = [[Cell("怒り"), Cell("word " * 30)], [Cell("sad"), Cell("short")]]
    lines = "".join(TextTable(width=40).format_rows(rows)).splitlines()
    assert max(map(cell_len, lines)) <= 40
    assert {cell_len(line[: line.index(line.split()[-1])]) for line in lines} == {6}
    assert TextTable(ColorSystem.TRUECOLOR).apply_style("sad", "#0072b2") == "\x1b[38;2;0;114;178msad\x1b[0m"


def test_custom_classes_get_distinct_colors():
    colors = assign_colors(["bored", "angry", "neutral", "tense", "warm"])
    assert len(set(colors.values())) == 5
    assert colors["angry"] == assign_colors(["angry"])["angry"]
    assert len(assign_colors([f"class {index}" for index in range(20)])) == 20
