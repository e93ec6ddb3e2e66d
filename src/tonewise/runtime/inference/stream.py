"""Streaming inference on live audio."""

from numpy.typing import ArrayLike

from tonewise.runtime.audio.downmix import Downmixer
from tonewise.runtime.audio.resampler import Resampler
from tonewise.runtime.audio.waveform import to_channels_first, to_float32, validate_sample_rate
from tonewise.runtime.errors import UsageError
from tonewise.runtime.inference.classifier import SegmentClassifier
from tonewise.runtime.types import Span
from tonewise.runtime.vad.segmenter import Segment, Segmenter


class Stream:
    """Incremental recognition of one audio channel. Create one with `Recognizer.stream`.

    The final spans equal those of `Recognizer.timeline` for the same samples, for any chunk sizes. Times are
    in seconds from the first sample pushed. A stream is not thread-safe.
    """

    def __init__(self, classifier: SegmentClassifier, sample_rate: int) -> None:
        self._classifier = classifier
        self._normalizer = classifier.create_normalizer()
        self._resampler = Resampler(validate_sample_rate(sample_rate))
        self._downmixer = Downmixer(self._resampler.sample_rate)
        self._segmenter = Segmenter(classifier.model.card.max_window_s)
        self._channel_count: int | None = None
        self._is_finished = False

    def push(self, samples: ArrayLike) -> list[Span]:
        """Add a chunk of audio.

        Args:
            samples: Integers or floats at the stream's sample rate, of any length and gain. The shape is
                (samples,), (samples, channels) or (channels, samples). Channels are downmixed.

        Returns:
            The spans that ended in this chunk, in time order. Often empty.

        Raises:
            InputError: The samples are not finite numbers, or have an unsupported shape.
            UsageError: `finish` has been called.
        """
        if self._is_finished:
            raise UsageError("cannot push to a finished stream; create a new one with Recognizer.stream()")
        channels = to_channels_first(samples, channels=self._channel_count)
        if channels.size:
            self._channel_count = len(channels)
        waveform = self._resampler.push(self._downmixer.push(to_float32(channels)))
        return [self._classify_segment(segment) for segment in self._segmenter.push(waveform)]

    def peek(self) -> Span | None:
        """Return a provisional span for the utterance in progress, or None if there is none.

        Each provisional span costs one model run. It does not affect the final spans.
        """
        segment = self._segmenter.peek()
        return self._classify_segment(segment, is_final=False) if segment else None

    def finish(self) -> list[Span]:
        """End the stream and return its remaining spans. Further calls return an empty list."""
        if self._is_finished:
            return []
        self._is_finished = True
        segments = self._segmenter.push(self._resampler.finish()) + self._segmenter.finish()
        return [self._classify_segment(segment) for segment in segments]

    def _classify_segment(self, segment: Segment, *, is_final: bool = True) -> Span:
        output = self._classifier.predict_segment(segment)
        if self._normalizer:
            output = self._normalizer.normalize_output(output, update=is_final)
        return self._classifier.build_span(segment.start, segment.end, output)
