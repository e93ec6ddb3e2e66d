"""The result of one evaluation or cross-validation, and its JSON and CSV files."""

import json
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from tonewise.corpora.utterance import Skipped
from tonewise.evaluation.metrics import compute_metrics
from tonewise.evaluation.prediction import Prediction
from tonewise.runtime.errors import InputError
from tonewise.runtime.formats.csv import format_csv_row
from tonewise.runtime.utils.files import read_text, write_atomically

FORMAT = "tonewise-run"
FORMAT_VERSION = 1
# No column is named `emotion`, so that the corpus reader does not parse the file as a manifest.
CSV_COLUMNS = ["file", "start", "end", "fold", "speaker", "sex", "truth", "predicted", "confidence"]


@dataclass(frozen=True, kw_only=True)
class Run:
    """A corpus, a protocol and one prediction per clip. The field names are the run file's JSON keys."""

    corpus: str
    recipe: str
    model: str | None = None  # The evaluated model's name; None if each fold trained a model.
    settings: dict[str, Any] = field(default_factory=dict)  # Excludes the seed, so that seeds can be grouped.
    seed: int | None = None
    protocol: str
    speaker_independent: bool
    labels: list[str]
    notes: list[str] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    # Per fold, one row per epoch: epoch, train_loss, train_ua and optionally validation_loss, validation_ua.
    curves: dict[str, list[dict[str, float]]] = field(default_factory=dict)
    predictions: list[Prediction] = field(repr=False)

    def __post_init__(self) -> None:
        if not self.predictions:
            reason = f" ({self.skipped[0].item}: {self.skipped[0].reason})" if self.skipped else ""
            raise InputError(f"{self.corpus}: no clip could be scored{reason}")

    @property
    def name(self) -> str:
        return self.model or self.recipe

    @cached_property
    def figures(self) -> dict[str, Any]:
        """All metrics, under the keys that docs/evaluation.md lists."""
        return compute_metrics(self.predictions, self.labels)

    @property
    def ua(self) -> float:
        """Unweighted accuracy: the mean class recall, from 0 to 1."""
        return float(self.figures["ua"])

    @property
    def wa(self) -> float:
        """Weighted accuracy: the fraction of clips classified correctly."""
        return float(self.figures["wa"])

    def to_dict(self) -> dict[str, Any]:
        record = asdict(self)
        long_fields = {name: record.pop(name) for name in ("skipped", "curves", "predictions")}
        return {"format": FORMAT, "format_version": FORMAT_VERSION, **record, **self.figures, **long_fields}

    def save(self, path: Path | str) -> None:
        """Atomically write the run, with its metrics and predictions, to the JSON file `path`."""
        write_json(self.to_dict(), path)

    def save_predictions(self, path: Path | str) -> None:
        """Atomically write one row per clip to the CSV file `path`."""
        lines = [format_csv_row(*CSV_COLUMNS, *(f"p_{label}" for label in self.labels))]
        for prediction in self.predictions:
            cells = (getattr(prediction, column) for column in CSV_COLUMNS)
            lines.append(format_csv_row(*cells, *map(prediction.probabilities.get, self.labels)))
        with write_atomically(Path(path)) as temporary_path:
            # Without a byte-order mark, Excel decodes UTF-8 with the local code page.
            temporary_path.write_bytes("".join(lines).encode("utf-8-sig", errors="backslashreplace"))

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """Read the JSON file `path`, as written by `save`.

        Metrics are recomputed from the predictions, so that runs from any release are comparable.

        Raises:
            InputError: The file is unreadable, corrupt, not a run, or of a newer `format_version`.
        """
        try:
            record = json.loads(read_text(Path(path)))
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}: invalid or truncated JSON; save the run again with --json") from error
        if not isinstance(record, dict) or record.get("format") != FORMAT:
            raise InputError(
                f"{path}: not a saved run (format must be {FORMAT!r}); "
                "write one with --json of evaluate or crossval"
            )
        try:
            if record["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"{path}: format_version must be at most {FORMAT_VERSION}, "
                    f"got {record['format_version']}; upgrade Tonewise"
                )
            record["skipped"] = [Skipped(**entry) for entry in record["skipped"]]
            record["predictions"] = [Prediction(**entry) for entry in record["predictions"]]
            run = cls(**{run_field.name: record[run_field.name] for run_field in fields(cls)})
            _ = run.figures  # Corrupt predictions fail here, where the error can name the file.
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{path}: corrupt run file ({type(error).__name__}: {error}); save it again with --json"
            ) from error
        return run


def write_json(record: dict[str, Any], path: Path | str) -> None:
    """Write strict JSON: a non-finite value, such as a diverged loss, becomes null."""
    finite_record = json.loads(json.dumps(record, default=str), parse_constant=lambda _: None)
    with write_atomically(Path(path)) as temporary_path:
        temporary_path.write_text(json.dumps(finite_record, indent=1) + "\n", encoding="utf-8")
