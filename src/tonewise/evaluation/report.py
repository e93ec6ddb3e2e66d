"""Self-contained HTML reports of a run or a comparison, without scripts or network requests."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from tonewise.evaluation import charts, tables
from tonewise.evaluation.comparison import Comparison
from tonewise.evaluation.run import Run
from tonewise.runtime.utils.files import write_atomically


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    draw: Callable[[Figure, Any], None]
    single_column: bool = True  # Otherwise the chart spans the page.

    @property
    def filename(self) -> str:
        return f"{self.draw.__name__.removeprefix('draw_')}.svg"


def write_report(result: Run | Comparison, path: Path | str) -> None:
    """Atomically write the tables and charts of `result`, a run or a comparison, to the HTML file `path`."""
    context = _build_run_context(result) if isinstance(result, Run) else _build_comparison_context(result)
    write_page(result, context, path)


def write_page(result: tables.Reportable, context: dict[str, Any], path: Path | str) -> None:
    """Render report.html. `context` has the keys title, dataset_size, notes, sections and appendix.

    `sections` maps each heading to its rows. A row is a list of tables and charts, laid out horizontally.
    """
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string(files(__package__).joinpath("report.html").read_text(encoding="utf-8"))
    page = template.render(
        result=result,
        dependence_warning=tables.format_dependence_warning(result),
        render_svg=charts.render_svg,
        **context,
    )
    with write_atomically(Path(path)) as temporary_path:
        temporary_path.write_text(page, encoding="utf-8", errors="replace")


def _build_run_context(run: Run) -> dict[str, Any]:
    metrics = run.figures
    confusion = Chart(
        "Confusion matrix",
        "Percent of each true class, with clip counts in parentheses.",
        charts.draw_confusion,
        single_column=len(run.labels) < 10,
    )
    roc = Chart("ROC curves", "One-vs-rest, with AUC in percent.", charts.draw_roc)
    reliability = Chart(
        "Reliability",
        "Accuracy in ten confidence bins. Below the diagonal, the model is overconfident.",
        charts.draw_reliability,
    )
    coverage = Chart(
        "Accuracy against coverage",
        "Accuracy after rejecting the least confident clips. The dashed line is the accuracy on all clips.",
        charts.draw_coverage,
    )
    speakers = Chart(
        "UA by speaker",
        "The dashed line and its band are the pooled UA and its 95% interval.",
        charts.draw_speakers,
        single_column=False,
    )
    training = Chart(
        "Training curves",
        "One line per fold. Validation clips are never test clips.",
        charts.draw_training,
        single_column=False,
    )
    skipped_rows = [[entry.item, entry.reason] for entry in run.skipped]
    return {
        "title": f"{run.name} on {run.corpus}",
        "dataset_size": tables.format_dataset_size(run),
        "notes": tables.build_run_notes(run),
        "sections": {
            "Overall": [[tables.build_scores_table(run)]],
            "Classes": [[tables.build_class_table(run)], [confusion, *[roc] * (metrics["auc"] is not None)]],
            "Confidence": [[reliability, coverage]],
            "Speakers": [[speakers]] * (len(metrics["per_speaker"]) > 1)
            + [[tables.build_group_table(run, "sex")]] * bool(metrics["per_sex"]),
            "Folds": [[tables.build_group_table(run, "fold")]] * (len(metrics["per_fold"]) > 1),
            "Training": [[training]] * any(run.curves.values()),
        },
        "appendix": [
            tables.build_group_table(run, "speaker"),
            tables.build_settings_table(run),
            tables.Table("Skipped items", "", ["Item", "Reason"], skipped_rows),
        ],
    }


def _build_comparison_context(comparison: Comparison) -> dict[str, Any]:
    systems = Chart(
        "UA by system",
        "Dots are means over seeds, lines their 95% intervals, and ticks single seeds.",
        charts.draw_systems,
        single_column=False,
    )
    run_rows = [[run_name, system.name] for system in comparison.systems for run_name in system.runs]
    return {
        "title": f"Comparison on {comparison.corpus}",
        "dataset_size": tables.format_dataset_size(comparison.systems[0].first_run),
        "notes": tables.build_comparison_notes(comparison),
        "sections": {
            "Overall": [[tables.build_systems_table(comparison)], [systems]],
            "Differences": [[tables.build_paired_tests_table(comparison)]] * bool(comparison.tests),
            "Classes": [[tables.build_recall_table(comparison)]],
        },
        "appendix": [tables.Table("Runs", "", ["File", "System"], run_rows)],
    }
