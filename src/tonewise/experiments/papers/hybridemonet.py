"""HybridEmoNet versus its branches (Table 1), with ROC curves (Figure 12) and epochs to convergence."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from tonewise.evaluation.charts import CLASS_COLORS
from tonewise.evaluation.report import Chart
from tonewise.evaluation.tables import Table, format_percent, mark_speaker_dependence
from tonewise.experiments.papers.results import Reproduction
from tonewise.experiments.papers.study import DEFAULT_VARIANT, ResultRow, Study, Variant
from tonewise.experiments.papers.tables import format_split


def build_convergence_table(corpus_name: str, rows: Sequence[ResultRow]) -> Table:
    cells = [
        [
            row["variant"],
            format_split(row["split"], rows),
            format_percent(row["f1"]),
            format_percent(row["auc"]),
            f"{row['converged_epoch']:.1f} of {row['settings']['epochs']}" if row["converged_epoch"] else "",
        ]
        for row in rows
        if row["recipe"] == STUDY.name
    ]
    caption = (
        "The epoch of the lowest validation loss, measured every validate_every epochs. The hybrid's count "
        "includes branch pretraining; the paper's 13 epochs, versus 20 for its CNN, do not."
    )
    return Table("Convergence", caption, ["Variant", "Split", "Macro F1", "Macro AUC", "Converged at"], cells)


def draw_roc(figure: Figure, reproduction: Reproduction) -> None:
    axes = figure.add_subplot(
        xlabel="False positive rate (%)", ylabel="True positive rate (%)", ylim=(-2, 102)
    )
    fpr_grid = np.linspace(0, 1, 101)
    for result in reproduction.results:
        run, color = result.runs[0], CLASS_COLORS[STUDY.variants.index(result.variant)]
        class_tprs = [
            np.interp(fpr_grid, metrics["roc"]["false_positive_rate"], metrics["roc"]["true_positive_rate"])
            for metrics in run.figures["per_class"].values()
        ]
        label = mark_speaker_dependence(
            f"{result.variant.name} ({format_percent(run.figures['auc'])})", run.speaker_independent
        )
        line_style = "--" if result.split == "random" else "-"
        axes.plot(100 * fpr_grid, 100 * np.mean(class_tprs, 0), line_style, color=color, label=label)
    axes.grid()
    axes.legend(loc="lower right")


STUDY = Study(
    name="hybridemonet",
    variants=[
        Variant("hybrid"),
        *(Variant(branch, {"branches": branch}, reference="hybrid") for branch in ("cnn", "gcn")),
        DEFAULT_VARIANT,
    ],
    subsets={"iemocap": "4class"},
    published={"iemocap": {"hybrid": (84.20, None), "cnn": (79.97, None), "gcn": (58.32, None)}},
    table_builders=[build_convergence_table],
    charts=[Chart("ROC curves", "Macro-averaged one-vs-rest curves, with AUC in percent.", draw_roc)],
)
