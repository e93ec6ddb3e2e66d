"""The results of a study, and their serialization as the rows of results.json."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from tonewise.evaluation.comparison import System, compare
from tonewise.evaluation.run import Run
from tonewise.experiments.papers.study import ResultRow, Study, Variant

Split = Literal["random", "speakers"]
SPLITS: tuple[Split, ...] = ("random", "speakers")


@dataclass(frozen=True)
class VariantResult:
    """The runs of one variant under one split."""

    variant: Variant
    split: Split
    overrides: dict[str, Any]  # The caller's settings, without the variant's.
    runs: list[Run] = field(default_factory=list)  # One per seed.
    fold_results: list[dict[str, Any]] = field(default_factory=list)  # One per fold of each run.

    @property
    def runs_by_name(self) -> dict[str, Run]:
        return {f"{self.variant.name}.{self.split}.{run.seed}": run for run in self.runs}

    @cached_property
    def system(self) -> System:
        return System(self.variant.name, self.runs_by_name)

    def build_row(self, reference: Self | None) -> ResultRow:
        first_run, costs = self.runs[0], [result["cost"] for result in self.fold_results]
        fold_metrics = [metrics for run in self.runs for metrics in run.figures["per_fold"].values()]
        paired_test = None
        if reference and reference.runs[0].settings != first_run.settings:
            paired_test = self._run_paired_test(reference)
        return {
            "variant": self.variant.name,
            "split": self.split,
            "recipe": first_run.recipe,
            "changes": self.overrides,
            "settings": first_run.settings,
            "protocol": first_run.protocol,
            "speaker_independent": self.system.speaker_independent,
            "clips": len(first_run.predictions),
            "seeds": len(self.runs),
            **{name: self.system.compute_mean(name) for name in ("wa", "ua", "f1")},
            "auc": first_run.figures["auc"] and self.system.compute_mean("auc"),
            "folds": {name: [metrics[name] for metrics in fold_metrics] for name in ("wa", "ua")},
            "recall": self.system.to_dict()["recall"],
            "converged_epoch": self._compute_converged_epoch(),
            "cost": {name: float(np.mean([cost[name] for cost in costs])) for name in costs[0]},
            "test": paired_test,
        }

    def _compute_converged_epoch(self) -> float | None:
        """Return the epoch with the lowest validation loss, averaged over all folds and seeds."""
        curves = (curve for run in self.runs for curve in run.curves.values())
        loss_curves = (
            {row["epoch"]: row["validation_loss"] for row in curve if "validation_loss" in row}
            for curve in curves
        )
        best_epochs = [min(losses, key=losses.__getitem__) for losses in loss_curves if losses]
        return float(np.mean(best_epochs)) if best_epochs else None

    def _run_paired_test(self, reference: Self) -> dict[str, Any]:
        (test,) = compare(self.runs_by_name | reference.runs_by_name).tests
        difference = self.system.compute_mean("ua") - reference.system.compute_mean("ua")
        bounds = sorted(bound * (-1 if difference < 0 else 1) for bound in test.interval)
        return {"against": reference.variant.name, "difference": difference, "interval": bounds, "p": test.p}


@dataclass(frozen=True)
class Reproduction:
    study: Study
    corpus: str
    results: list[VariantResult]

    @property
    def speaker_independent(self) -> bool:
        return all(result.system.speaker_independent for result in self.results)

    @property
    def protocol(self) -> str:
        return "; and ".join(dict.fromkeys(result.runs[0].protocol for result in self.results))

    @property
    def variant_names(self) -> list[str]:
        return list(dict.fromkeys(result.variant.name for result in self.results))

    @cached_property
    def rows(self) -> list[ResultRow]:
        """One dictionary per variant and split, as in results.json. Scores are fractions from 0 to 1."""
        results_by_key = {(result.variant.name, result.split): result for result in self.results}
        return [
            result.build_row(results_by_key.get((result.variant.reference or "", result.split)))
            for result in self.results
        ]

    def to_dict(self) -> dict[str, Any]:
        return {
            "format": "tonewise-reproduction",
            "format_version": 1,
            "study": self.study.name,
            "corpus": self.corpus,
            "rows": self.rows,
        }
