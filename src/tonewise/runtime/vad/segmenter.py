"""Segmentation of a stream by its VAD probabilities: at pauses, or at an energy minimum in long speech."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tonewise.runtime.audio.waveform import EMPTY_WAVEFORM, SAMPLE_RATE, Samples
from tonewise.runtime.errors import UsageError
from tonewise.runtime.types import Floats
from tonewise.runtime.vad.features import HOP_SAMPLES
from tonewise.runtime.vad.model import CONFIRM_DELAY_FRAMES, LONG_LOOKAHEAD_FRAMES, NonSilenceVad, VadModel

_HOP_MS = 1000 * HOP_SAMPLES // SAMPLE_RATE
_CONFIRM_DELAY_MS = CONFIRM_DELAY_FRAMES * _HOP_MS
_ENERGY_WINDOW_FRAMES = 7  # 140 ms.


@dataclass(frozen=True, kw_only=True)
class VadOptions:
    """Segmentation parameters. Durations are rounded down to whole 20 ms frames.

    Attributes:
        threshold: The short-lookahead probability from which a frame starts or extends a segment.
        confirm_threshold: The long-lookahead probability from which a frame is confirmed speech.
        min_speech_duration_ms: A segment with less confirmed speech is discarded.
        min_silence_duration_ms: The silence that ends a segment. It is at least the confirmation delay, so
            that each speech frame has its long-lookahead probability by then.
        speech_pad_ms: Padding on both sides of the speech. Its limit keeps segments from overlapping.
    """

    threshold: float = 0.3
    confirm_threshold: float = 0.8
    min_speech_duration_ms: int = 80
    min_silence_duration_ms: int = _CONFIRM_DELAY_MS
    speech_pad_ms: int = 120

    def __post_init__(self) -> None:
        for name, minimum, maximum in (
            ("threshold", 0.01, 1),
            ("confirm_threshold", 0.01, 1),
            ("min_speech_duration_ms", 0, 10_000),
            ("min_silence_duration_ms", _CONFIRM_DELAY_MS, 10_000),
            ("speech_pad_ms", 0, _CONFIRM_DELAY_MS // 2),
        ):
            if not minimum <= (value := getattr(self, name)) <= maximum:
                raise UsageError(f"{name} must be from {minimum} to {maximum}, got {value!r}")


DEFAULT_VAD_OPTIONS = VadOptions()


@dataclass(frozen=True)
class Segment:
    """A waveform that the emotion model classifies in one call. `start` and `end` are in seconds."""

    start_sample: int
    samples: Samples

    @property
    def start(self) -> float:
        return self.start_sample / SAMPLE_RATE

    @property
    def end(self) -> float:
        return (self.start_sample + len(self.samples)) / SAMPLE_RATE


class Segmenter:
    """Segments one 16 kHz mono stream. It decides frame by frame, so chunking does not affect the result."""

    def __init__(
        self, max_window_s: float, *, detect_speech: bool = True, options: VadOptions = DEFAULT_VAD_OPTIONS
    ) -> None:
        self._vad = VadModel() if detect_speech else NonSilenceVad()
        self._options = options
        self._min_speech_frames = int(options.min_speech_duration_ms // _HOP_MS) if detect_speech else 0
        self._min_silence_frames = int(options.min_silence_duration_ms // _HOP_MS)
        self._pad_frames = int(options.speech_pad_ms // _HOP_MS)
        self._max_segment_frames = round(max_window_s * SAMPLE_RATE / HOP_SAMPLES)

        self._buffer, self._buffer_start_frame = EMPTY_WAVEFORM, 0  # Samples that a segment may still need.
        self._processed_frames = 0
        self._segment_start_frame: int | None = None  # None while no segment is open.
        self._speech_end_frame = 0  # Exclusive.
        self._confirmed_frames: list[int] = []
        self._masked_frames: set[int] = set()

    def push(self, samples: Samples, mask: NDArray[np.bool_] | None = None) -> list[Segment]:
        """Append `samples`, and return the segments that have ended.

        `mask` is True for the samples that are not speech whatever the VAD outputs, such as crosstalk.
        """
        if mask is not None:
            first_frame, offset = divmod(len(self._buffer) + HOP_SAMPLES - 1, HOP_SAMPLES)
            frames = np.flatnonzero(mask[HOP_SAMPLES - 1 - offset :: HOP_SAMPLES])
            self._masked_frames.update((frames + self._buffer_start_frame + first_frame).tolist())
        self._buffer = np.concatenate([self._buffer, samples])
        return self._process_frames(self._vad.push(samples))

    def finish(self) -> list[Segment]:
        """Flush the VAD's lookahead, and return the remaining segments."""
        total_frames = self._buffer_start_frame + -(-len(self._buffer) // HOP_SAMPLES)
        pending_frames = total_frames - self._processed_frames
        silence = np.zeros((LONG_LOOKAHEAD_FRAMES + 2) * HOP_SAMPLES, np.float32)
        probabilities = self._vad.push(silence)[: pending_frames + CONFIRM_DELAY_FRAMES]
        probabilities[pending_frames:, 0] = 0  # Rows past the end only confirm earlier frames.
        segments = self._process_frames(probabilities)
        return segments + self._close_segment(self._speech_end_frame + self._pad_frames)

    def peek(self) -> Segment | None:
        """Return the open segment so far, if it has enough confirmed speech."""
        return self._build_segment(self._speech_end_frame + self._pad_frames)

    def _process_frames(self, probabilities: Floats) -> list[Segment]:
        segments = []
        threshold, confirm_threshold = self._options.threshold, self._options.confirm_threshold
        for frame, (short_lookahead, long_lookahead) in enumerate(
            probabilities.tolist(), self._processed_frames
        ):
            start_frame, delayed_frame = self._segment_start_frame, frame - CONFIRM_DELAY_FRAMES
            if (
                long_lookahead >= confirm_threshold
                and start_frame is not None
                and delayed_frame >= start_frame
                and delayed_frame not in self._masked_frames
            ):
                self._confirmed_frames.append(delayed_frame)
            if short_lookahead >= threshold and frame not in self._masked_frames:
                if start_frame is None:
                    start_frame = self._segment_start_frame = max(0, frame - self._pad_frames)
                self._speech_end_frame = frame + 1
                if self._speech_end_frame + self._pad_frames - start_frame > self._max_segment_frames:
                    split_frame = self._find_split_frame(start_frame)
                    segments += self._close_segment(split_frame)
                    self._segment_start_frame = split_frame
            elif start_frame is not None and frame + 1 - self._speech_end_frame >= self._min_silence_frames:
                segments += self._close_segment(self._speech_end_frame + self._pad_frames)
        self._processed_frames += len(probabilities)
        self._trim_buffer()
        return segments

    def _close_segment(self, end_frame: int) -> list[Segment]:
        segment = self._build_segment(end_frame)
        self._segment_start_frame = None
        self._confirmed_frames = [frame for frame in self._confirmed_frames if frame >= end_frame]
        return [segment] if segment else []

    def _build_segment(self, end_frame: int) -> Segment | None:
        start_frame = self._segment_start_frame
        confirmed_count = sum(frame < end_frame for frame in self._confirmed_frames)
        if start_frame is None or confirmed_count < self._min_speech_frames:
            return None
        return Segment(start_frame * HOP_SAMPLES, self._get_samples(start_frame, end_frame).copy())

    def _find_split_frame(self, start_frame: int) -> int:
        """Return the center of the lowest-energy window between 1/3 and 3/4 of the maximum segment length."""
        search_start = start_frame + self._max_segment_frames // 3
        samples = self._get_samples(search_start, start_frame + self._max_segment_frames * 3 // 4)
        frame_energy = np.square(samples, dtype=np.float64).reshape(-1, HOP_SAMPLES).sum(axis=1)
        window_energy = np.convolve(frame_energy, np.ones(_ENERGY_WINDOW_FRAMES), "valid")
        return search_start + _ENERGY_WINDOW_FRAMES // 2 + int(window_energy.argmin())

    def _trim_buffer(self) -> None:
        start_frame = self._segment_start_frame
        if start_frame is None:
            start_frame = max(self._buffer_start_frame, self._processed_frames - self._pad_frames)
        self._buffer = self._buffer[(start_frame - self._buffer_start_frame) * HOP_SAMPLES :]
        self._buffer_start_frame = start_frame
        self._masked_frames = {frame for frame in self._masked_frames if frame >= start_frame}

    def _get_samples(self, start_frame: int, end_frame: int) -> Samples:
        offset = self._buffer_start_frame
        return self._buffer[(start_frame - offset) * HOP_SAMPLES : (end_frame - offset) * HOP_SAMPLES]


def segment_waveform(
    samples: Samples,
    max_window_s: float,
    *,
    detect_speech: bool = True,
    options: VadOptions = DEFAULT_VAD_OPTIONS,
) -> list[Segment]:
    """Segment a complete 16 kHz mono waveform."""
    segmenter = Segmenter(max_window_s, detect_speech=detect_speech, options=options)
    return segmenter.push(samples) + segmenter.finish()
