"""Comparison of runs on the same clips and folds, with paired significance tests."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from tonewise.evaluation.metrics import (
    bootstrap_scores,
    compute_mean_and_std,
    compute_percentile_interval,
    count_predictions,
    get_sampling_unit,
)
from tonewise.evaluation.prediction import Prediction
from tonewise.evaluation.run import Run, write_json
from tonewise.runtime.errors import UsageError
from tonewise.runtime.types import Floats
from tonewise.runtime.utils.text import normalize_nfc

SIGNIFICANCE_LEVEL = 0.05
PERMUTATION_COUNT = 9999  # The test is exact for up to 13 speakers.

ClipKey = tuple[str, float, float, str, str]  # Relative path, start, end, true label, speaker.


@dataclass(frozen=True)
class System:
    """The runs of one recipe and settings with different seeds, or the run of one existing model."""

    name: str
    runs: dict[str, Run]  # By file name.

    @property
    def first_run(self) -> Run:
        return next(iter(self.runs.values()))

    @property
    def speaker_independent(self) -> bool:
        return all(run.speaker_independent for run in self.runs.values())

    def compute_mean(self, *keys: str) -> float:
        """Average a metric over seeds. `keys` is its path: "ua", or "per_class", "sad", "recall"."""
        values: list[Any] = [run.figures for run in self.runs.values()]
        for key in keys:
            values = [value[key] for value in values]
        return float(np.mean(values))

    @cached_property
    def mean_counts(self) -> Floats:
        counts = [
            count_predictions([prediction for _, prediction in _sort_by_clip_key(run)])
            for run in self.runs.values()
        ]
        return np.asarray(np.mean(counts, axis=0))

    @cached_property
    def resampled_ua(self) -> Floats:
        return bootstrap_scores(self.mean_counts)["ua"]

    def to_dict(self) -> dict[str, Any]:
        runs = self.runs.values()
        return {
            "name": self.name,
            "runs": list(self.runs),
            "seeds": [run.seed for run in runs],
            "settings": self.first_run.settings,
            "protocol": self.first_run.protocol,
            "speaker_independent": self.speaker_independent,
            **{
                name: compute_mean_and_std([run.figures[name] for run in runs])
                for name in ("ua", "wa", "f1", "ece")
            },
            "ua_interval": compute_percentile_interval(self.resampled_ua),
            "recall": {
                label: self.compute_mean("per_class", label, "recall")
                for label in self.first_run.figures["per_class"]
            },
        }


@dataclass(frozen=True)
class PairedTest:
    better: str
    worse: str
    difference: float  # UA of `better` minus UA of `worse`, from 0 to 1.
    interval: list[float]  # The 95% paired bootstrap interval of `difference`.
    p: float
    p_holm: float  # `p`, corrected for the number of pairs.
    speaker_independent: bool


@dataclass(frozen=True)
class Comparison:
    corpus: str
    clips: int
    unit: str  # The sampling unit of tests and intervals: "speaker", or "clip" without speaker ids.
    units: int
    systems: list[System]  # By descending UA.
    tests: list[PairedTest]
    notes: list[str]

    @property
    def speaker_independent(self) -> bool:
        return all(system.speaker_independent for system in self.systems)

    @property
    def protocol(self) -> str:
        return "; or ".join(dict.fromkeys(system.first_run.protocol for system in self.systems))

    def save(self, path: Path | str) -> None:
        metadata_keys = ("corpus", "protocol", "speaker_independent", "clips", "unit", "units", "notes")
        record = {
            "format": "tonewise-comparison",
            "format_version": 1,
            **{key: getattr(self, key) for key in metadata_keys},
            "systems": [system.to_dict() for system in self.systems],
            "tests": [asdict(test) for test in self.tests],
        }
        write_json(record, path)


def compare(runs: Mapping[str, Run]) -> Comparison:
    """Test the UA difference of every pair of systems. Runs that differ only in `seed` are one system.

    Args:
        runs: Runs by name, usually the file name. They must have the same clips, labels, speakers and folds.

    Returns:
        The `systems` by descending UA, and one entry of `tests` per pair.

    Raises:
        UsageError: `runs` is empty, or the clips or folds differ.
    """
    if not runs:
        raise UsageError("runs must contain at least 1 run, got 0")
    _validate_same_clips(runs)
    systems = sorted(_group_into_systems(runs), key=lambda system: -system.compute_mean("ua"))
    _validate_same_folds(systems)
    pairs = list(combinations(systems, 2))
    p_values = [_compute_p_value(better.mean_counts, worse.mean_counts) for better, worse in pairs]
    tests = [
        PairedTest(
            better=better.name,
            worse=worse.name,
            difference=better.compute_mean("ua") - worse.compute_mean("ua"),
            interval=compute_percentile_interval(better.resampled_ua - worse.resampled_ua),
            p=p,
            p_holm=p_holm,
            speaker_independent=better.speaker_independent and worse.speaker_independent,
        )
        for (better, worse), p, p_holm in zip(pairs, p_values, apply_holm_correction(p_values), strict=True)
    ]
    best_run = systems[0].first_run
    unit, unit_count = get_sampling_unit(best_run.predictions), len(systems[0].mean_counts)
    notes = [
        f"{system.name}: {note}"
        for system in systems
        if not system.speaker_independent
        for note in system.first_run.notes
    ]
    if unit == "clip":
        notes.append(
            "With fewer than two speaker ids, tests and intervals resample clips and are optimistic."
        )
    if (min_p_value := len(tests) * 2.0 ** (1 - unit_count)) > SIGNIFICANCE_LEVEL:
        notes.append(f"With {unit_count} {unit}s, no corrected p can be below {min(min_p_value, 1):.2g}.")
    if len({frozenset(run.labels) for run in runs.values()}) > 1:
        notes.append("The systems chose among different sets of classes.")
    return Comparison(best_run.corpus, len(best_run.predictions), unit, unit_count, systems, tests, notes)


def apply_holm_correction(p_values: Sequence[float]) -> list[float]:
    """Correct `p_values` for multiple comparisons with the Holm-Bonferroni method."""
    order = np.argsort(p_values)
    corrected = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return [min(float(p), 1.0) for p in corrected[np.argsort(order)]]


def _compute_p_value(first_counts: Floats, second_counts: Floats) -> float:
    """Run a two-sided sign-flip test on each sampling unit's contribution to the UA difference."""
    contributions = ((first_counts[:, 0] - second_counts[:, 0]) / first_counts[:, 1].sum(axis=0)).mean(axis=1)
    contributions = contributions[np.abs(contributions) > 1e-12]
    if len(contributions) < 2:
        return 1.0
    result = stats.permutation_test(
        (contributions,),
        np.sum,
        permutation_type="samples",
        n_resamples=PERMUTATION_COUNT,
        batch=200,
        random_state=0,
    )
    return float(result.pvalue)


def _group_into_systems(runs: Mapping[str, Run]) -> list[System]:
    def is_new_seed(run: Run, system: System) -> bool:
        same_configuration = all(
            getattr(run, name) == getattr(system.first_run, name)
            for name in ("recipe", "model", "settings", "protocol", "labels")
        )
        return same_configuration and run.seed not in {None, *(other.seed for other in system.runs.values())}

    systems: list[System] = []
    for run_name, run in runs.items():
        if matching_system := next((system for system in systems if is_new_seed(run, system)), None):
            matching_system.runs[run_name] = run
        else:
            systems.append(System(run.name, {run_name: run}))

    names = [_build_system_name(system, systems) for system in systems]
    return [
        replace(system, name=name if names.count(name) == 1 else f"{name} ({next(iter(system.runs))})")
        for system, name in zip(systems, names, strict=True)
    ]


def _build_system_name(system: System, systems: Sequence[System]) -> str:
    """Append the settings that distinguish `system` from the other systems of the same name."""
    distinguishing_settings = [
        f"{key}={value}"
        for key, value in system.first_run.settings.items()
        if any(other.first_run.settings.get(key) != value for other in systems if other.name == system.name)
    ]
    return " ".join([system.name, *distinguishing_settings])


def _sort_by_clip_key(run: Run) -> list[tuple[ClipKey, Prediction]]:
    """Pair the predictions with keys that do not depend on the corpus's root directory, and sort them."""
    paths = [normalize_nfc(prediction.file).split("/") for prediction in run.predictions]
    depth = len(os.path.commonprefix([path[:-1] for path in paths]))  # noqa: RUF071  (Compares components.)
    pairs = [
        (("/".join(path[depth:]), clip.start or 0.0, clip.end or 0.0, clip.truth, clip.speaker or ""), clip)
        for path, clip in zip(paths, run.predictions, strict=True)
    ]
    return sorted(pairs, key=lambda pair: pair[0])


def _validate_same_clips(runs: Mapping[str, Run]) -> None:
    (first_name, expected), *others = (
        (name, Counter(key for key, _ in _sort_by_clip_key(run))) for name, run in runs.items()
    )
    for name, actual in others:
        if mismatches := (expected - actual) + (actual - expected):
            raise UsageError(
                f"{first_name} and {name} must score the same clips with the same classes and speakers, "
                f"got {expected.total()} and {actual.total()} clips, differing at {min(mismatches)[0]}; "
                "run both on one corpus, with the same class options"
            )


def _validate_same_folds(systems: Sequence[System]) -> None:
    """Random folds depend on the seed, so every system must have the same set of partitions."""

    def encode_partition(run: Run) -> tuple[int, ...]:
        fold_indices: dict[str | None, int] = {}
        return tuple(
            fold_indices.setdefault(prediction.fold, len(fold_indices))
            for _, prediction in _sort_by_clip_key(run)
        )

    def describe_system(system: System) -> str:
        return f"{', '.join(system.runs)} ({system.first_run.protocol})"

    first, *others = systems
    expected = set(map(encode_partition, first.runs.values()))
    for other in others:
        if set(map(encode_partition, other.runs.values())) != expected:
            raise UsageError(
                f"{describe_system(first)} and {describe_system(other)} must have the same folds; "
                "use the same --split and --folds, and with a random split the same seeds"
            )
