"""The report's charts, sized for one or two columns of a paper."""

import io
import textwrap
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from tonewise.evaluation.comparison import Comparison
from tonewise.evaluation.metrics import CALIBRATION_BINS, compute_percentile_interval
from tonewise.evaluation.run import Run
from tonewise.evaluation.tables import (
    Reportable,
    format_dependence_warning,
    format_percent,
    format_system_name,
    get_confusion_counts,
)

COLUMN_WIDTH_IN, PAGE_WIDTH_IN, HEIGHT_IN = 3.4, 7.0, 3.0
BLUE, ORANGE, GRAY, RED = "#0072b2", "#d55e00", "#8a8a8a", "#a61b1b"
# Paul Tol's muted scheme, which is colorblind-safe.
CLASS_COLORS = "#cc6677 #332288 #ddcc77 #117733 #88ccee #882255 #44aa99 #999933 #aa4499".split()
MAX_TICK_LABELS = 40
MAX_ANNOTATED_CLASSES = 16

STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # Emit text elements, so that labels render in any script.
    "text.parse_math": False,  # A $ in a label is literal.
    "svg.hashsalt": "tonewise",
    "font.family": "sans-serif",
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "font.size": 8,
    "legend.fontsize": 7.5,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "grid.color": "#e8e8e8",
    "grid.linewidth": 0.6,
    "lines.linewidth": 1.2,
}
REFERENCE_LINE_STYLE: dict[str, Any] = {"color": GRAY, "linestyle": "--", "linewidth": 0.8}


def render_svg[Result: Reportable](draw: Callable[[Figure, Result], None], result: Result) -> str:
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()  # A user's matplotlibrc may enable TeX, which would execute labels.
        matplotlib.rcParams.update(STYLE)
        # Missing glyphs are harmless: the browser renders the text.
        warnings.filterwarnings("ignore", "Glyph")
        figure = Figure(figsize=(COLUMN_WIDTH_IN, HEIGHT_IN), layout="constrained")
        draw(figure, result)
        if not result.speaker_independent:  # Inside the chart, because it can be saved without the report.
            figure.suptitle(format_dependence_warning(result), x=0.99, ha="right", color=RED, fontsize=7.5)
        buffer = io.StringIO()
        figure.savefig(buffer, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    markup = buffer.getvalue()
    return markup[markup.index("<svg") :]


def draw_confusion(figure: Figure, run: Run) -> None:
    columns, rows = get_confusion_counts(run)
    counts = np.array(list(rows.values()))
    percentages = 100 * counts / counts.sum(axis=1, keepdims=True)
    cell_in = min(0.35, 6 / len(columns))
    figure.set_size_inches(
        max(COLUMN_WIDTH_IN, 0.9 + cell_in * len(columns)), max(HEIGHT_IN, 0.8 + 0.88 * cell_in * len(rows))
    )
    axes = figure.add_subplot(xlabel="Predicted", ylabel="True")
    edges = (np.arange(size + 1) - 0.5 for size in (len(columns), len(rows)))
    axes.pcolormesh(*edges, percentages, cmap="Blues", vmin=0, vmax=100, edgecolors="white", linewidth=0.5)
    axes.invert_yaxis()
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    axes.set_xticks(
        range(len(columns)), map(_truncate_label, columns), rotation=40, ha="right", rotation_mode="anchor"
    )
    axes.set_yticks(range(len(rows)), map(_truncate_label, rows))
    for row, column in np.argwhere(counts) if len(columns) <= MAX_ANNOTATED_CLASSES else ():
        style: Any = {"ha": "center", "color": "white" if percentages[row, column] > 55 else "black"}
        axes.text(column, row + 0.02, f"{percentages[row, column]:.1f}", va="baseline", **style)
        axes.text(column, row + 0.1, f"({counts[row, column]})", va="top", fontsize=6, **style)


def draw_roc(figure: Figure, run: Run) -> None:
    axes = _format_percent_axes(figure.add_subplot(), "False positive rate (%)", "True positive rate (%)")
    names, lines = [], []
    for class_index, (label, metrics) in enumerate(run.figures["per_class"].items()):
        cycle, color_index = divmod(class_index, len(CLASS_COLORS))
        rates = (100 * np.array(metrics["roc"][key]) for key in ("false_positive_rate", "true_positive_rate"))
        lines += axes.plot(*rates, color=CLASS_COLORS[color_index], linestyle=["-", "--", ":"][cycle % 3])
        names.append(f"{_truncate_label(label)} ({format_percent(metrics['auc'])})")
    if len(lines) <= MAX_ANNOTATED_CLASSES:
        axes.legend(lines, names, loc="lower right", frameon=True, edgecolor="none")


def draw_reliability(figure: Figure, run: Run) -> None:
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[4, 1])
    clip_counts, confidence, accuracy = (
        np.array([row[key] for row in run.figures["reliability"]])
        for key in ("clips", "confidence", "accuracy")
    )
    _format_percent_axes(top, "", "Accuracy (%)")
    top.plot(100 * confidence, 100 * accuracy, "o-", color=BLUE, markersize=3.5)
    top.text(3, 97, f"Calibration error {format_percent(run.figures['ece'])}%", va="top")
    bin_width = 100 / CALIBRATION_BINS
    bin_centers = (np.minimum(100 * confidence, 99.9) // bin_width + 0.5) * bin_width
    bottom.bar(bin_centers, clip_counts, 0.9 * bin_width, color=BLUE)
    bottom.set(xlabel="Confidence (%)", ylabel="Clips")
    bottom.yaxis.set_major_locator(MaxNLocator(2, integer=True))
    figure.align_ylabels()


def draw_coverage(figure: Figure, run: Run) -> None:
    axes = figure.add_subplot(xlabel="Coverage (%)", ylabel="Accuracy on accepted clips (%)")
    coverage, accuracy = (100 * np.array(run.figures["coverage"][key]) for key in ("coverage", "accuracy"))
    axes.axhline(100 * run.wa, **REFERENCE_LINE_STYLE)
    axes.plot(coverage, accuracy, "o-", color=BLUE, markevery=[-1], markersize=3.5)
    axes.set(xlim=(-2, 102), ylim=(min(accuracy.min(), 90) - 5, 101))
    axes.grid()


def draw_speakers(figure: Figure, run: Run) -> None:
    figure.set_size_inches(PAGE_WIDTH_IN, 2.3)
    axes = figure.add_subplot(xlabel="Speaker", ylabel="UA (%)")
    scores = {speaker: 100 * metrics["ua"] for speaker, metrics in run.figures["per_speaker"].items()}
    speakers = sorted(scores, key=scores.__getitem__)
    sexes = {prediction.speaker: prediction.sex or "unknown" for prediction in run.predictions}
    axes.axhspan(*(100 * np.array(run.figures["intervals"]["ua"])), color=GRAY, alpha=0.15, linewidth=0)
    legend = {"pooled UA": axes.axhline(100 * run.ua, **REFERENCE_LINE_STYLE)}
    marker_size = 4.5 if len(speakers) < 99 else 2
    for index, sex in enumerate(sorted({sexes[speaker] for speaker in speakers})):
        points = [(rank, scores[speaker]) for rank, speaker in enumerate(speakers) if sexes[speaker] == sex]
        marker, color = [("o", ORANGE), ("s", BLUE), ("D", GRAY)][index % 3]
        (legend[_truncate_label(sex)],) = axes.plot(
            *np.transpose(points), marker, color=color, markersize=marker_size, clip_on=False
        )
    tick_labels = list(map(_truncate_label, speakers)) if len(speakers) <= MAX_TICK_LABELS else []
    axes.set_xticks(
        range(len(tick_labels)), tick_labels, rotation=90 if sum(map(len, tick_labels)) > 80 else 0
    )
    axes.set(
        xlim=(-0.7, len(speakers) - 0.3),
        ylim=(max(0, scores[speakers[0]] - 10), min(100, scores[speakers[-1]] + 10)),
    )
    axes.grid(axis="y")
    if run.figures["per_sex"]:
        axes.legend(legend.values(), legend, loc="lower right", ncols=4)


def draw_training(figure: Figure, run: Run) -> None:
    figure.set_size_inches(PAGE_WIDTH_IN, 2.5)
    legend = {}
    panels = [("loss", "Loss", 1), ("ua", "UA (%)", 100)]
    for axes, (metric, y_label, scale) in zip(figure.subplots(1, 2), panels, strict=True):
        for split, color, linestyle in [("train", BLUE, "-"), ("validation", ORANGE, "--")]:
            key = f"{split}_{metric}"
            for curve in run.curves.values():
                epochs = [row["epoch"] for row in curve if key in row]
                values = np.array([row[key] for row in curve if key in row], dtype=float)  # None becomes NaN.
                if np.isfinite(values).any():
                    marker = "." if len(epochs) < 3 else ""
                    style: Any = {"color": color, "linestyle": linestyle, "marker": marker}
                    axes.plot(epochs, scale * values, alpha=0.7, linewidth=0.9, **style)
                    legend[split] = Line2D([], [], **style)
        axes.set(xlabel="Epoch", ylabel=y_label)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid()
    figure.axes[0].legend(legend.values(), legend, loc="upper right")


def draw_systems(figure: Figure, comparison: Comparison) -> None:
    names = [textwrap.fill(format_system_name(system), 44) for system in comparison.systems]
    max_line_count = max(name.count("\n") + 1 for name in names)
    figure.set_size_inches(PAGE_WIDTH_IN, 0.8 + len(names) * (0.2 + 0.12 * max_line_count))
    axes = figure.add_subplot(xlabel="UA (%)", ylim=(len(names) - 0.5, -0.5))
    for row, system in enumerate(comparison.systems):
        axes.plot(100 * np.array(compute_percentile_interval(system.resampled_ua)), [row, row], color=BLUE)
        axes.plot(100 * system.compute_mean("ua"), row, "o", color=BLUE, markersize=5)
        if len(seed_scores := [100 * run.ua for run in system.runs.values()]) > 1:
            axes.plot(seed_scores, [row + 0.25] * len(seed_scores), "|", color=ORANGE, markersize=5)
    axes.set_yticks(range(len(names)), names)
    axes.grid(axis="x")


def _format_percent_axes(axes: Axes, x_label: str, y_label: str) -> Axes:
    """Set both ranges to 0 to 100, and draw the diagonal."""
    axes.set(xlabel=x_label, ylabel=y_label, xlim=(-2, 102), ylim=(-2, 102))
    axes.plot([0, 100], [0, 100], **REFERENCE_LINE_STYLE)
    axes.grid()
    return axes


def _truncate_label(label: str) -> str:
    """Limit `label` to 18 printable characters. The tables show it in full."""
    label = "".join(character if character.isprintable() else " " for character in label)
    return label if len(label) <= 18 else f"{label[:10]}…{label[-7:]}"
