"""A lazy iterator over a recording's spans."""

from collections.abc import Iterator

from tonewise.runtime.inference.pipeline import RecognitionPipeline
from tonewise.runtime.types import Span


class Timeline(Iterator[Span]):
    """Discarding it before its end closes its file and stops its threads."""

    def __init__(self, pipeline: RecognitionPipeline, thread_count: int) -> None:
        self._pipeline = pipeline
        self._predictions = pipeline.generate_predictions(thread_count)

    def __next__(self) -> Span:
        prediction = next(self._predictions)
        return self._pipeline.classifier.build_span(
            prediction.start,
            prediction.end,
            prediction.output,
            file=self._pipeline.recording.name,
            channel=prediction.source.channel,
            speaker=prediction.source.turn.speaker,
            text=prediction.source.turn.text,
        )

    @property
    def decoded_s(self) -> float:
        """The duration decoded so far."""
        return self._pipeline.decoded_s

    @property
    def duration_s(self) -> float | None:
        """The duration in the file's header, once decoding has started."""
        return self._pipeline.recording.duration_s

    @property
    def channel_count(self) -> int:
        return self._pipeline.channel_count

    @property
    def notices(self) -> list[str]:
        """Messages about the input so far: only one channel to split, or unread audio streams."""
        return self._pipeline.recording.notices
