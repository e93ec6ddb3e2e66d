"""Charts used by several studies."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np
from matplotlib.figure import Figure

from tonewise.evaluation.charts import BLUE, CLASS_COLORS, ORANGE, PAGE_WIDTH_IN
from tonewise.experiments.papers.results import SPLITS, Reproduction, Split
from tonewise.experiments.papers.tables import format_split


def draw_variants(figure: Figure, reproduction: Reproduction) -> None:
    names = reproduction.variant_names
    figure.set_size_inches(PAGE_WIDTH_IN, 1.1 + 0.28 * len(names))
    axes = figure.add_subplot(xlabel="WA (%)", ylim=(len(names) - 0.5, -0.5))
    handles = {}
    for row in reproduction.rows:
        color, y_offset = (ORANGE, -0.15) if row["split"] == "random" else (BLUE, 0.15)
        y, fold_scores = names.index(row["variant"]) + y_offset, 100 * np.array(row["folds"]["wa"])
        axes.plot(fold_scores, np.full_like(fold_scores, y), "|", color=color, markersize=5, alpha=0.6)
        label = format_split(row["split"], reproduction.rows)
        (handles[label],) = axes.plot(100 * row["wa"], y, "o", color=color, markersize=4)
    for name, (wa, _) in reproduction.study.published.get(reproduction.corpus, {}).items():
        if name in names:
            (handles["Paper †"],) = axes.plot(wa, names.index(name), "x", color="black", markersize=5)
    axes.set_yticks(range(len(names)), names)
    axes.grid(axis="x")
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=3)


def make_sweep_plotter(
    x_setting: str, *, series_settings: tuple[str, ...], log_scale: bool = False
) -> Callable[[Figure, Reproduction], None]:
    """Plot WA against `x_setting` for the variants that set it: one line per value of `series_settings`."""

    def draw_sweep(figure: Figure, reproduction: Reproduction) -> None:
        figure.set_size_inches(PAGE_WIDTH_IN, 2.8)
        axes_by_split = dict(zip(SPLITS, figure.subplots(1, 2, sharey=True), strict=True))
        curves: dict[tuple[Split, str], dict[float, float]] = defaultdict(dict)
        for result, row in zip(reproduction.results, reproduction.rows, strict=True):
            if x_setting in result.variant.settings:
                label = ", ".join(f"{name}={row['settings'][name]}" for name in series_settings)
                curves[result.split, label][row["settings"][x_setting]] = 100 * row["wa"]
        colors = dict(zip(dict.fromkeys(label for _, label in curves), CLASS_COLORS, strict=False))
        ticks = sorted({value for points in curves.values() for value in points})
        handles = {}
        for (split, label), points in curves.items():
            (handles[label],) = axes_by_split[split].plot(
                *np.transpose(sorted(points.items())), "o-", color=colors[label]
            )
        for split, axes in axes_by_split.items():
            axes.set(title=format_split(split, reproduction.rows), xlabel=x_setting, ylabel="WA (%)")
            axes.set_xscale("log" if log_scale and ticks else "linear")
            axes.set_xticks(ticks, map(str, ticks))
            axes.minorticks_off()
            axes.grid()
        if handles:
            figure.legend(handles.values(), handles, loc="outside lower center", ncols=2)

    return draw_sweep
