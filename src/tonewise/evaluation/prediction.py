"""A model's output for one labeled clip."""

from dataclasses import dataclass
from typing import Self

from tonewise.corpora.utterance import Utterance


@dataclass(frozen=True, kw_only=True)
class Prediction:
    file: str
    start: float | None = None
    end: float | None = None
    fold: str | None = None
    speaker: str | None = None
    sex: str | None = None
    truth: str
    probabilities: dict[str, float]  # Empty if the VAD found no speech, which counts as an error.

    @classmethod
    def from_utterance(
        cls, utterance: Utterance, probabilities: dict[str, float], *, fold: str | None = None
    ) -> Self:
        return cls(
            file=utterance.path.as_posix(),
            start=utterance.start,
            end=utterance.end,
            fold=fold,
            speaker=utterance.speaker,
            sex=utterance.sex,
            truth=utterance.emotion,
            probabilities=probabilities,
        )

    @property
    def predicted(self) -> str | None:
        return max(self.probabilities, key=self.probabilities.__getitem__, default=None)

    @property
    def confidence(self) -> float:
        return max(self.probabilities.values(), default=0.0)

    @property
    def correct(self) -> bool:
        return self.predicted == self.truth
