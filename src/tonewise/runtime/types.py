"""Types shared by all pipeline stages."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]

DIMENSIONS = ("arousal", "valence")  # The continuous attributes of a `Span`.


@dataclass(frozen=True)
class Turn:
    """A time range of a recording, supplied by the caller.

    Attributes:
        start: Start time in seconds.
        end: End time in seconds.
        speaker: Speaker ID, copied to the resulting span.
        text: Transcript, copied to the resulting span.
        channel: Zero-based channel index, used only when channels are split. None selects all channels.
    """

    start: float
    end: float
    speaker: str | None = None
    text: str | None = None
    channel: int | None = None


@dataclass(frozen=True)
class Span:
    """The emotion prediction for a time range of a recording.

    Attributes:
        start: Start time in seconds.
        end: End time in seconds.
        emotion: The most probable label, or None if the range has no speech.
        confidence: The probability of `emotion`, or None if the range has no speech.
        uncertain: True if the probability of `emotion` among all of the model's classes is below the
            model's threshold, or if the range has no speech.
        probabilities: Probability by label, in descending order. Empty if the range has no speech.
        file: The recording's path, if it has one.
        channel: Zero-based channel index, if channels are split.
        speaker: The speaker ID of the corresponding `Turn`.
        text: The transcript of the corresponding `Turn`.
        arousal: From -1 (calm) to 1 (excited). None without speech, or if the model does not predict it.
        valence: From -1 (negative) to 1 (positive). None in the same cases as `arousal`.
    """

    start: float
    end: float
    emotion: str | None = None
    confidence: float | None = None
    uncertain: bool = True
    probabilities: dict[str, float] = field(default_factory=dict)
    file: str | None = None
    channel: int | None = None
    speaker: str | None = None
    text: str | None = None
    arousal: float | None = None
    valence: float | None = None

    @property
    def duration(self) -> float:
        return self.end - self.start

    def to_dict(self) -> dict[str, Any]:
        """Return the span's JSON record. The key `text` is omitted if its value is None."""
        keys = "file start end channel speaker emotion confidence uncertain probabilities text".split()
        keys += DIMENSIONS
        return {key: getattr(self, key) for key in keys if key != "text" or self.text is not None}
