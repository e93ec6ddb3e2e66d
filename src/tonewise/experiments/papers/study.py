"""The definition of a study: the variants to train, the paper's protocol and its published scores."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

from tonewise.evaluation.report import Chart
from tonewise.evaluation.tables import Table
from tonewise.experiments.papers import STUDIES
from tonewise.runtime.errors import UsageError

ResultRow = dict[str, Any]  # One variant's metrics under one split, as stored in results.json.
PublishedScores = tuple[float, float | None]  # WA and UA, in percent.


@dataclass(frozen=True)
class Variant:
    name: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    reference: str | None = None  # The other variant in its paired significance test.
    recipe: str | None = None  # Default: the recipe named like the study.


DEFAULT_VARIANT = Variant("default", recipe="default")  # The reference system of every study.


@dataclass(frozen=True, kw_only=True)
class Study:
    name: str
    variants: Sequence[Variant]  # The complete method comes first.
    random_fold_count: int = 5
    validation_fraction: float | None = None  # Of each random fold's non-test clips. Default: the recipe's.
    subsets: Mapping[str, str] = field(default_factory=dict)  # By corpus.
    published: Mapping[str, Mapping[str, PublishedScores]] = field(default_factory=dict)  # [corpus][variant]
    table_builders: Sequence[Callable[[str, Sequence[ResultRow]], Table]] = ()  # Take (corpus_name, rows).
    charts: Sequence[Chart] = ()

    def select_variants(self, names: Sequence[str]) -> list[Variant]:
        """Return the named variants in the study's order, or all if `names` is empty."""
        valid_names = [variant.name for variant in self.variants]
        if unknown_names := [name for name in names if name not in valid_names]:
            raise UsageError(
                f"unknown variant {unknown_names[0]!r}; expected one of {', '.join(valid_names)}"
            )
        return [variant for variant in self.variants if variant.name in (names or valid_names)]


def load_study(name: str) -> Study:
    if name not in STUDIES:
        closest_name = get_close_matches(name, STUDIES, n=1, cutoff=0)[0]
        raise UsageError(
            f"paper must be one of {', '.join(STUDIES)}, got {name!r}; the closest match is {closest_name!r}"
        )
    study: Study = importlib.import_module(f"{__package__}.{name.replace('-', '_')}").STUDY
    return study
