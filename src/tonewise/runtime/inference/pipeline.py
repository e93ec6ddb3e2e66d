"""One pass over a recording in constant memory: blocks -> segments -> predictions."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain, count

import numpy as np

from tonewise.runtime.audio.recording import Recording
from tonewise.runtime.audio.waveform import EMPTY_WAVEFORM, SAMPLE_RATE, Samples
from tonewise.runtime.errors import InputError, UsageError
from tonewise.runtime.inference.classifier import SegmentClassifier
from tonewise.runtime.inference.turn_times import diagnose_turn_times
from tonewise.runtime.models.model import ModelOutput
from tonewise.runtime.types import Turn
from tonewise.runtime.utils.parallel import map_in_threads
from tonewise.runtime.utils.progress import ProgressCallback, ignore_progress
from tonewise.runtime.vad.background import (
    LeveledItem,
    MonoDetector,
    drop_background,
    measure_level,
    split_at_level_changes,
)
from tonewise.runtime.vad.crosstalk import MaskedBlock, cancel_crosstalk
from tonewise.runtime.vad.segmenter import Segment, Segmenter, segment_waveform

FULL_RECORDING = Turn(0.0, math.inf)
_MAX_FALLBACK_MASKED_FRACTION = 0.25  # A turn with more crosstalk belongs to another channel.


@dataclass(frozen=True, slots=True)
class TurnSource:
    """One turn on one channel. `index` is its position in the output."""

    index: int
    turn: Turn
    channel: int | None


SegmentItem = tuple[TurnSource, Segment | None]  # None marks the end of the turn.


class TurnSegmenter:
    """Segments one turn on one channel."""

    def __init__(self, source: TurnSource, max_window_s: float, *, detect_speech: bool) -> None:
        self.source = source
        self._segmenter = Segmenter(max_window_s, detect_speech=detect_speech)
        self._max_window_s = max_window_s
        # A short turn, such as a backchannel, is classified even if the VAD finds no speech in it.
        is_short = source.turn.end - source.turn.start <= max_window_s
        self._fallback_chunks: list[Samples] | None = [EMPTY_WAVEFORM] if is_short else None
        self._masked_sample_count = 0

    def push(self, block: MaskedBlock, block_offset: int) -> list[SegmentItem]:
        """`block` starts at sample `block_offset` of the recording."""
        turn = self.source.turn
        bounds = (time_s * SAMPLE_RATE - block_offset for time_s in (turn.start, turn.end))
        start_index, end_index = (round(min(max(bound, 0), block.samples.shape[1])) for bound in bounds)
        selection = self.source.channel or 0, slice(start_index, end_index)
        samples, mask = block.samples[selection], None if block.mask is None else block.mask[selection]
        segments = self._segmenter.push(samples, mask)
        if segments:
            self._fallback_chunks = None
        elif self._fallback_chunks:
            self._fallback_chunks.append(samples.copy())
            self._masked_sample_count += 0 if mask is None else int(mask.sum())
        return [(self.source, segment) for segment in segments]

    def finish(self) -> list[SegmentItem]:
        segments = self._segmenter.finish()
        if self._fallback_chunks and not segments:
            samples = np.concatenate(self._fallback_chunks)
            if self._masked_sample_count <= _MAX_FALLBACK_MASKED_FRACTION * len(samples):
                segments = segment_waveform(samples, self._max_window_s, detect_speech=False)
        return [(self.source, segment) for segment in [*segments, None]]


@dataclass(frozen=True, slots=True)
class SegmentPrediction:
    source: TurnSource
    start: float
    end: float
    output: ModelOutput | None


class RecognitionPipeline:
    """With `turns`, yields one prediction per turn and channel; without, one per speech segment."""

    def __init__(
        self,
        recording: Recording,
        classifier: SegmentClassifier,
        *,
        turns: Sequence[Turn] | None,
        split_channels: bool = False,
        detect_speech: bool = True,
        progress: ProgressCallback = ignore_progress,
    ) -> None:
        for turn in turns or ():
            if not 0 <= turn.start <= turn.end:
                raise UsageError(f"a turn needs 0 <= start <= end, got start={turn.start}, end={turn.end}")
        self.recording, self.classifier = recording, classifier
        self.decoded_s = 0.0
        self.channel_count = 0
        self._turns, self._progress = turns, progress
        self._split_channels, self._detect_speech = split_channels, detect_speech
        self._source_indices = count()
        self._mono_detector = MonoDetector()

    @property
    def recording_name(self) -> str:
        return self.recording.name or "audio"

    def generate_predictions(self, thread_count: int) -> Iterator[SegmentPrediction]:
        items = self._generate_segments()
        predictions = self._normalize_predictions(
            self._predict_foreground(items, thread_count)
            if self._split_channels
            else map_in_threads(self._predict_segment, items, thread_count)
        )
        if self._turns is None:
            return (prediction for prediction in predictions if prediction.output)
        return _restore_turn_order(self._aggregate_turns(predictions))

    def _read_blocks(self) -> Iterator[Samples]:
        sample_count = 0  # `decoded_s` lags by the crosstalk canceller's lookahead.
        for block in self.recording.read_blocks(split_channels=self._split_channels):
            if self.channel_count not in (0, len(block)):
                raise InputError(
                    f"{self.recording_name}: the channel count changes from {self.channel_count} "
                    f"to {len(block)} at {sample_count / SAMPLE_RATE:.1f} s"
                )
            self.channel_count = len(block)
            sample_count += block.shape[1]
            if self._split_channels:
                self._mono_detector.push(block)
            yield block

    def _generate_segments(self) -> Iterator[SegmentItem]:
        """Yield each turn's segments, then its end marker as soon as the turn has been decoded."""
        turns = [FULL_RECORDING] if self._turns is None else self._turns
        pending_turns = deque(sorted(turns, key=lambda turn: turn.start))
        segmenters: list[TurnSegmenter] = []
        block_offset, task_name = 0, self.recording.name or "Analyzing"
        try:
            for block in cancel_crosstalk(self._read_blocks()):
                block_end = block_offset + block.samples.shape[1]
                self.decoded_s = block_end / SAMPLE_RATE
                while pending_turns and pending_turns[0].start < self.decoded_s:
                    segmenters += self._create_segmenters(pending_turns.popleft())
                for segmenter in segmenters:
                    yield from segmenter.push(block, block_offset)
                for segmenter in segmenters:
                    if segmenter.source.turn.end <= self.decoded_s:
                        yield from segmenter.finish()
                segmenters = [item for item in segmenters if item.source.turn.end > self.decoded_s]
                block_offset = block_end
                self._progress(task_name, self.decoded_s, self.recording.duration_s)
            if reason := diagnose_turn_times(turns, self.decoded_s):
                raise self.recording.make_error(reason)
            for segmenter in chain(
                segmenters, chain.from_iterable(map(self._create_segmenters, pending_turns))
            ):
                yield from segmenter.finish()
        finally:
            self._progress(task_name, 1, 1)

    def _predict_foreground(
        self, items: Iterator[SegmentItem], thread_count: int
    ) -> Iterator[SegmentPrediction]:
        """Like mapping `_predict_segment` over `items`, without each channel's background voices."""

        def split_segments() -> Iterator[tuple[SegmentItem, float | None]]:
            for source, segment in items:
                if segment is None or self._mono_detector.is_mono:  # A mix may have a quiet party.
                    yield (source, segment), None
                else:
                    for part in split_at_level_changes(segment):
                        yield (source, part), measure_level(part.samples)

        def predict_with_level(pair: tuple[SegmentItem, float | None]) -> LeveledItem[SegmentPrediction]:
            prediction = self._predict_segment(pair[0])
            return LeveledItem(
                prediction, prediction.source.channel, pair[1], prediction.end - prediction.start
            )

        return drop_background(map_in_threads(predict_with_level, split_segments(), thread_count))

    def _create_segmenters(self, turn: Turn) -> list[TurnSegmenter]:
        channels: Sequence[int | None] = [None]
        if self._split_channels:
            channels = range(max(1, self.channel_count))
            if turn.channel is not None:
                if turn.channel not in channels:
                    raise InputError(
                        f"{self.recording_name}: has no channel {turn.channel}; "
                        f"expected 0 to {len(channels) - 1}"
                    )
                channels = [turn.channel]
        max_window_s = self.classifier.model.card.max_window_s
        sources = [TurnSource(next(self._source_indices), turn, channel) for channel in channels]
        return [TurnSegmenter(source, max_window_s, detect_speech=self._detect_speech) for source in sources]

    def _predict_segment(self, item: SegmentItem) -> SegmentPrediction:
        source, segment = item
        if segment is None:
            return SegmentPrediction(source, source.turn.start, source.turn.end, None)
        output = self.classifier.predict_segment(segment, speaker=source.turn.speaker, channel=source.channel)
        return SegmentPrediction(source, segment.start, segment.end, output)

    def _normalize_predictions(self, predictions: Iterator[SegmentPrediction]) -> Iterator[SegmentPrediction]:
        get_normalizer = cache(self.classifier.create_normalizer)
        for prediction in predictions:
            normalizer = get_normalizer(prediction.source.turn.speaker, prediction.source.channel)
            if normalizer and prediction.output:
                yield replace(prediction, output=normalizer.normalize_output(prediction.output))
            else:
                yield prediction

    def _aggregate_turns(self, predictions: Iterator[SegmentPrediction]) -> Iterator[SegmentPrediction]:
        """Yield the duration-weighted mean of each turn's outputs when its end marker arrives."""
        means: dict[TurnSource, ModelOutput] = {}
        for prediction in predictions:
            source, output = prediction.source, prediction.output
            if output:
                means[source] = means[source] + output if source in means else output
            else:
                end = max(prediction.start, self.decoded_s) if prediction.end == math.inf else prediction.end
                yield replace(prediction, end=end, output=means.pop(source, None))


def _restore_turn_order(predictions: Iterator[SegmentPrediction]) -> Iterator[SegmentPrediction]:
    """Reorder turns from the order of their end to that of their start."""
    held: dict[int, SegmentPrediction] = {}
    next_index = 0
    for prediction in predictions:
        if prediction.source.index > next_index and prediction.output:
            # A long turn can hold back thousands of short ones, whose spans need only the probabilities.
            prediction = replace(prediction, output=replace(prediction.output, embedding=EMPTY_WAVEFORM))
        held[prediction.source.index] = prediction
        while next_index in held:
            yield held.pop(next_index)
            next_index += 1
