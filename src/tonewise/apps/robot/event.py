"""The record of one utterance and the robot's reaction to it."""

from dataclasses import asdict, dataclass
from typing import Any

from tonewise.runtime.types import Span


@dataclass(frozen=True)
class Action:
    """The field names are JSON keys."""

    reaction: str
    eyes: str
    gesture: str | None
    said: str | None
    direction_deg: int | None  # The speaker's yaw relative to the torso. Positive is the robot's left.
    distance_m: float | None
    located_by: list[str]


@dataclass(frozen=True)
class Event:
    span: Span
    result: Action | str  # A string is the reason for skipping the reaction.

    def to_dict(self) -> dict[str, Any]:
        fields = asdict(self.result) if isinstance(self.result, Action) else {"skipped": self.result}
        return self.span.to_dict() | fields
