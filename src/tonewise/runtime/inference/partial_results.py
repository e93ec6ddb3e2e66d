"""Scheduling provisional results on a live stream."""

from dataclasses import dataclass
from typing import Any

from tonewise.runtime.audio.waveform import Samples
from tonewise.runtime.inference.recognizer import Recognizer
from tonewise.runtime.types import Span

PROVISIONAL_INTERVAL_S = 1.0
IDLE_POLL_INTERVAL_S = 0.25  # Shorter, because `peek` does not run the model when there is no speech.


@dataclass(frozen=True)
class StreamResult:
    span: Span
    provisional: bool = False

    def to_dict(self) -> dict[str, Any]:
        return self.span.to_dict() | {"provisional": self.provisional}


class PartialResultStream:
    """Wraps a `Stream`, optionally adding a provisional result for each second of an utterance."""

    def __init__(self, recognizer: Recognizer, sample_rate: int, *, provisional: bool) -> None:
        self._stream, self._sample_rate = recognizer.stream(sample_rate), sample_rate
        self._provisional = provisional
        self.received_s = 0.0
        self._next_peek_s = 0.0

    def push(self, samples: Samples) -> list[StreamResult]:
        results = [StreamResult(span) for span in self._stream.push(samples)]
        self.received_s += len(samples) / self._sample_rate
        if self._provisional and self.received_s >= self._next_peek_s:
            if (span := self._stream.peek()) is None:
                self._next_peek_s = self.received_s + IDLE_POLL_INTERVAL_S
            elif self.received_s < span.start + PROVISIONAL_INTERVAL_S:  # Too short to be reliable.
                self._next_peek_s = span.start + PROVISIONAL_INTERVAL_S
            else:
                self._next_peek_s = self.received_s + PROVISIONAL_INTERVAL_S
                results.append(StreamResult(span, provisional=True))
        return results

    def finish(self) -> list[StreamResult]:
        return [StreamResult(span) for span in self._stream.finish()]
