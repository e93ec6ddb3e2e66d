"""Builds a study's tables from its result rows, for the report, the terminal and the docs."""

from collections.abc import Callable, Sequence

from tonewise.evaluation.comparison import apply_holm_correction
from tonewise.evaluation.metrics import compute_mean_and_std
from tonewise.evaluation.tables import Table, format_percent, mark_speaker_dependence
from tonewise.experiments.papers.results import SPLITS
from tonewise.experiments.papers.study import PublishedScores, ResultRow, Study

NOT_RUN = "not run"
SCORE_COLUMNS = [(split, metric) for split in SPLITS for metric in ("wa", "ua")]
SCORE_CAPTION = "Percent, over the pooled predictions, ± the standard deviation over folds."
COST_FORMATTERS: dict[str, Callable[[dict[str, float]], str]] = {
    "Parameters": lambda cost: f"{cost['parameters']:,.0f}",
    "M multiply-adds/s": lambda cost: f"{cost['multiply_adds_per_s'] / 1e6:,.2f}",
    "File MB": lambda cost: f"{cost['file_bytes'] / 1e6:,.2f}",
    "Training CPU s": lambda cost: f"{cost['training_cpu_s']:,.0f}",
    "Times real time": lambda cost: f"{1 / max(cost['cpu_s_per_s'], 1e-6):,.0f}",
}


def find_row(rows: Sequence[ResultRow], variant_name: str, split: str | None = None) -> ResultRow | None:
    matches = (row for row in rows if row["variant"] == variant_name and split in (None, row["split"]))
    return next(matches, None)


def format_split(split: str, rows: Sequence[ResultRow]) -> str:
    """Without speaker IDs, even the `speakers` split is marked as speaker dependent."""
    if split == "speakers" and all(row["speaker_independent"] for row in rows if row["split"] == split):
        return "Unseen speakers"
    return mark_speaker_dependence(split.capitalize(), False)


def format_score(row: ResultRow | None, metric: str) -> str:
    """Format the pooled score and its standard deviation over folds."""
    if not row:
        return NOT_RUN
    fold_std = compute_mean_and_std(row["folds"][metric])["sd"]
    return f"{format_percent(row[metric])} ± {format_percent(fold_std)}"


def format_score_cells(rows: Sequence[ResultRow], variant_name: str) -> list[str]:
    return [format_score(find_row(rows, variant_name, split), metric) for split, metric in SCORE_COLUMNS]


def format_published_scores(scores: PublishedScores | None) -> str:
    return " / ".join(f"{score:.1f}" for score in scores or () if score is not None)


def build_score_table(
    study: Study, corpus_name: str, rows: Sequence[ResultRow], variant_names: Sequence[str]
) -> Table:
    published = study.published
    if corpus_name in published:
        published = {corpus_name: published[corpus_name]}
    caption = SCORE_CAPTION + (" Published scores are WA, then UA where reported." if published else "")
    header = [
        "Variant",
        *(f"{format_split(split, rows)} {metric.upper()}" for split, metric in SCORE_COLUMNS),
        *(f"Paper † on {name}" for name in published),
    ]
    cells = [
        [
            name,
            *format_score_cells(rows, name),
            *(format_published_scores(scores.get(name)) for scores in published.values()),
        ]
        for name in variant_names
    ]
    return Table("Scores", caption, header, cells)


def build_significance_table(rows: Sequence[ResultRow]) -> Table:
    cells = []
    for split in SPLITS:
        tested_rows = [row for row in rows if row["test"] and row["split"] == split]
        corrected_p_values = apply_holm_correction([row["test"]["p"] for row in tested_rows])
        for row, corrected_p in zip(tested_rows, corrected_p_values, strict=True):
            test = row["test"]
            cells.append(
                [
                    f"{row['variant']} vs {test['against']}",
                    format_split(split, rows),
                    f"{100 * test['difference']:+.1f}",
                    " to ".join(map(format_percent, test["interval"])),
                    *(f"{max(p_value, 0.001):.3f}" for p_value in (test["p"], corrected_p)),
                ]
            )
    caption = "The paired test of tonewise compare. Holm's correction is applied within each split."
    return Table("Differences", caption, ["Pair", "Split", "Δ UA", "95% interval", "p", "Holm p"], cells)


def build_cost_table(rows: Sequence[ResultRow]) -> Table:
    costs: dict[str, dict[str, float]] = {}
    for row in rows:
        costs.setdefault(row["variant"], row["cost"])
    cells = [
        [name, *(format_cost(cost) for format_cost in COST_FORMATTERS.values())]
        for name, cost in costs.items()
    ]
    caption = (
        "Means over the folds' models. Parameters, and multiply-adds per second of audio, exclude a frozen "
        "encoder. Speed is for a 4 s segment on one thread, including feature extraction."
    )
    return Table("Cost", caption, ["Variant", *COST_FORMATTERS], cells)


def build_recall_table(rows: Sequence[ResultRow]) -> Table:
    labels = list(rows[0]["recall"])
    cells = [
        [
            row["variant"],
            format_split(row["split"], rows),
            *(format_percent(row["recall"][label]) for label in labels),
        ]
        for row in rows
    ]
    return Table("Recall by class", "Percent.", ["Variant", "Split", *labels], cells)


def build_main_tables(
    study: Study, corpus_name: str, rows: Sequence[ResultRow], variant_names: Sequence[str]
) -> list[Table]:
    """Return the nonempty tables, the score table first."""
    tables = [
        build_score_table(study, corpus_name, rows, variant_names),
        build_significance_table(rows),
        *(build_table(corpus_name, rows) for build_table in study.table_builders),
        build_cost_table(rows),
    ]
    return [table for table in tables if table.rows]
