"""Writes a study's results and its HTML report."""

from pathlib import Path

from tonewise.evaluation.report import Chart, write_page, write_report
from tonewise.evaluation.run import write_json
from tonewise.evaluation.tables import Table, build_run_notes, build_settings_table, format_dataset_size
from tonewise.experiments.papers.charts import draw_variants
from tonewise.experiments.papers.results import Reproduction
from tonewise.experiments.papers.tables import build_main_tables, build_recall_table

RESULTS_FILENAME, REPORT_FILENAME = "results.json", "report.html"


def save_reproduction(reproduction: Reproduction, output_directory: Path) -> None:
    """Write the metrics, their report, every run, and a run report for the first variant's first seed."""
    runs_directory = output_directory / "runs"
    runs_directory.mkdir(parents=True, exist_ok=True)
    write_json(reproduction.to_dict(), output_directory / RESULTS_FILENAME)
    for result in reproduction.results:
        for name, run in result.runs_by_name.items():
            run.save(runs_directory / f"{name}.json")
        if result.variant == reproduction.results[0].variant:
            name, run = next(iter(result.runs_by_name.items()))
            write_report(run, runs_directory / f"{name}.html")

    first_run = reproduction.results[0].runs[0]
    score_table, *analysis_tables = build_tables(reproduction)
    caption = "Dots are pooled scores, ticks are single folds, and crosses are the published scores."
    page = {
        "title": f"{reproduction.study.name} on {reproduction.corpus}",
        "dataset_size": format_dataset_size(first_run),
        "notes": build_notes(reproduction),
        "sections": {
            "Scores": [[score_table], [Chart("WA by variant", caption, draw_variants, single_column=False)]],
            "Analyses": [[item] for item in (*analysis_tables, *reproduction.study.charts)],
        },
        "appendix": [build_recall_table(reproduction.rows), build_settings_table(first_run)],
    }
    write_page(reproduction, page, output_directory / REPORT_FILENAME)


def build_tables(reproduction: Reproduction) -> list[Table]:
    return build_main_tables(
        reproduction.study, reproduction.corpus, reproduction.rows, reproduction.variant_names
    )


def build_notes(reproduction: Reproduction) -> list[str]:
    notes = [note for result in reproduction.results for note in build_run_notes(result.runs[0])]
    if reproduction.study.published and reproduction.corpus not in reproduction.study.published:
        notes.append(f"The paper reports no scores for {reproduction.corpus}: compare trends only.")
    if (preset := reproduction.results[0].overrides.get("preset", "default")) != "paper":
        notes.append(f"The preset is {preset}; --set preset=paper trains the paper's full-size network.")
    return list(dict.fromkeys(notes))
