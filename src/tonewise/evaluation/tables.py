"""Metrics formatted as text tables, for the terminal and the HTML report."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from tonewise.evaluation.comparison import SIGNIFICANCE_LEVEL, Comparison, System
from tonewise.evaluation.run import Run

SPEAKER_DEPENDENT = "not speaker independent"
NO_SPEECH = "no speech"


class Reportable(Protocol):
    """A run, a comparison or a reproduction."""

    @property
    def protocol(self) -> str: ...
    @property
    def speaker_independent(self) -> bool: ...


@dataclass(frozen=True)
class Table:
    title: str
    caption: str
    header: list[str]
    rows: list[list[str]]  # The first cell is the row's name; the others are values.


def format_percent(fraction: float | None) -> str:
    return "" if fraction is None else f"{100 * fraction:.1f}"


def describe_independence(result: Reportable) -> str:
    return "speaker independent" if result.speaker_independent else SPEAKER_DEPENDENT


def format_dependence_warning(result: Reportable) -> str:
    """Only some systems of a comparison may be speaker dependent, so its warning is a footnote."""
    warning = SPEAKER_DEPENDENT.capitalize()
    return warning if isinstance(result, Run) else f"† {warning}"


def mark_speaker_dependence(name: str, speaker_independent: bool) -> str:
    return name if speaker_independent else f"{name} †"


def format_system_name(system: System) -> str:
    return mark_speaker_dependence(system.name, system.speaker_independent)


def format_dataset_size(run: Run) -> str:
    counts = {"clip": len(run.predictions), "speaker": len(run.figures["per_speaker"])}
    sizes = [f"{count:,} {name}{'s' * (count != 1)}" for name, count in counts.items() if count]
    class_count = len(run.figures["per_class"])
    return ", ".join([*sizes, f"{class_count} class{'es' * (class_count != 1)}"])


def build_run_notes(run: Run) -> list[str]:
    counts = {
        "Clips in which the VAD found no speech, counted as errors": sum(run.figures["no_speech"]),
        "Skipped items, excluded from all scores": len(run.skipped),
    }
    return [*run.notes, *(f"{description}: {count:,}." for description, count in counts.items() if count)]


def build_scores_table(run: Run) -> Table:
    metrics = run.figures
    intervals, over_folds = metrics["intervals"], metrics["over_folds"] or {}
    names = {
        "ua": "UA (mean class recall)",
        "wa": "WA (accuracy)",
        "f1": "Macro F1",
        "weighted_f1": "Weighted F1",
        "auc": "Macro AUC",
        "ece": "Calibration error",
    }
    header = ["", "Score", "95% interval"]
    caption = (
        "Percent, over the pooled predictions. "
        f"Intervals are by bootstrap over {intervals['units']:,} {intervals['unit']}s."
    )
    if over_folds:
        header.append("Over folds")
        caption += " Over folds: mean ± standard deviation."
    rows = [
        [
            name,
            format_percent(metrics[key]),
            _format_interval(intervals.get(key)),
            _format_mean_and_std(over_folds.get(key)),
        ]
        for key, name in names.items()
        if metrics[key] is not None
    ]
    return Table("Scores", caption, header, [row[: len(header)] for row in rows])


def build_class_table(run: Run) -> Table:
    columns = {"precision": "Precision", "recall": "Recall", "f1": "F1", "auc": "AUC"}
    return _build_breakdown_table(run, "class", columns, "Percent. AUC is one-vs-rest.")


def build_group_table(run: Run, group: str) -> Table:
    """`group` is "fold", "sex" or "speaker"."""
    caption = "Percent. UA and F1 are means over the classes present in that row's clips."
    return _build_breakdown_table(run, group, {"ua": "UA", "wa": "WA", "f1": "F1"}, caption)


def build_confusion_table(run: Run) -> Table:
    columns, counts_by_label = get_confusion_counts(run)
    rows = [[label, *map(str, counts)] for label, counts in counts_by_label.items()]
    caption = "Clip counts. Rows are true classes, columns are predicted classes."
    return Table("Confusion", caption, ["", *columns], rows)


def get_confusion_counts(run: Run) -> tuple[list[str], dict[str, list[int]]]:
    """Return the column labels, with NO_SPEECH if it occurred, and a row for each class that has clips."""
    no_speech_counts = run.figures["no_speech"]
    columns = [*run.labels, NO_SPEECH] if any(no_speech_counts) else run.labels
    rows = zip(run.labels, run.figures["confusion"], no_speech_counts, strict=True)
    return columns, {
        label: [*counts, no_speech_count][: len(columns)]
        for label, counts, no_speech_count in rows
        if any(counts) or no_speech_count
    }


def build_settings_table(run: Run) -> Table:
    values = {"recipe": run.recipe, "model": run.model, "seed": run.seed, **run.settings}
    rows = [[name, str(value)] for name, value in values.items() if value is not None]
    return Table("Settings", "", ["Setting", "Value"], rows)


def build_comparison_notes(comparison: Comparison) -> list[str]:
    if comparison.speaker_independent:
        return comparison.notes
    return [f"{format_dependence_warning(comparison)}.", *comparison.notes]


def build_systems_table(comparison: Comparison) -> Table:
    rows = []
    for system in comparison.systems:
        metrics = system.to_dict()
        ua, wa, f1, ece = (_format_mean_and_std(metrics[key]) for key in ("ua", "wa", "f1", "ece"))
        ua_interval = _format_interval(metrics["ua_interval"])
        rows.append([format_system_name(system), str(len(system.runs)), ua, ua_interval, wa, f1, ece])
    caption = (
        "Percent; mean ± standard deviation over seeds. ECE is the expected calibration error. "
        f"The interval of UA is by bootstrap over {comparison.units:,} {comparison.unit}s."
    )
    return Table("Scores", caption, ["System", "Runs", "UA", "95% interval", "WA", "F1", "ECE"], rows)


def build_paired_tests_table(comparison: Comparison) -> Table:
    rows = [
        [
            mark_speaker_dependence(f"{test.better} vs {test.worse}", test.speaker_independent),
            f"{100 * test.difference:+.1f}",
            _format_interval(test.interval),
            _format_p_value(test.p),
            _format_p_value(test.p_holm),
            "yes" if test.p_holm < SIGNIFICANCE_LEVEL else "no",
        ]
        for test in comparison.tests
    ]
    caption = (
        f"Difference in UA, in points. Two-sided permutation test over {comparison.unit}s; significant "
        f"if the Holm-corrected p is below {SIGNIFICANCE_LEVEL}. Seeds are averaged first."
    )
    header = ["Pair", "Δ UA", "95% interval", "p", "Holm p", "Significant"]
    return Table("Paired tests", caption, header, rows)


def build_recall_table(comparison: Comparison) -> Table:
    labels = list(comparison.systems[0].first_run.figures["per_class"])
    rows = [
        [
            format_system_name(system),
            *(format_percent(system.compute_mean("per_class", label, "recall")) for label in labels),
        ]
        for system in comparison.systems
    ]
    return Table("Recall by class", "Percent; mean over seeds.", ["System", *labels], rows)


def _build_breakdown_table(run: Run, group: str, columns: dict[str, str], caption: str) -> Table:
    rows = [
        [name, f"{metrics['clips']:,}", *(format_percent(metrics[key]) for key in columns)]
        for name, metrics in run.figures[f"per_{group}"].items()
    ]
    return Table(f"By {group}", caption, [group.capitalize(), "Clips", *columns.values()], rows)


def _format_interval(bounds: Sequence[float] | None) -> str:
    return " to ".join(map(format_percent, bounds or ()))


def _format_mean_and_std(statistics: dict[str, Any] | None) -> str:
    return " ± ".join(format_percent(value) for value in (statistics or {}).values() if value is not None)


def _format_p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"
