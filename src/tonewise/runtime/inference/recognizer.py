"""`Recognizer`, the entry point of the Python API."""

import copy
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from numbers import Real
from operator import add
from typing import Any, Self, Unpack

import numpy as np

from tonewise.runtime.audio.recording import AudioSource, FileOptions, Recording
from tonewise.runtime.errors import InputError, UsageError
from tonewise.runtime.inference.classifier import SegmentClassifier
from tonewise.runtime.inference.pipeline import FULL_RECORDING, RecognitionPipeline
from tonewise.runtime.inference.stream import Stream
from tonewise.runtime.inference.timeline import Timeline
from tonewise.runtime.models.card import ModelCard
from tonewise.runtime.models.model import EmotionModel, ModelOutput
from tonewise.runtime.models.registry import resolve_model_path
from tonewise.runtime.types import Floats, Span, Turn
from tonewise.runtime.utils.parallel import get_cpu_quota
from tonewise.runtime.utils.progress import ProgressCallback, ignore_progress

MIN_ENROLLMENT_S = 2


class Recognizer:
    """Recognizes emotion in speech. An instance is thread-safe, fork-safe and picklable.

    In every method, `audio` is a path, a file's bytes, a binary file object, or an array of integers or
    floats at any gain. An array has shape (samples,), (samples, channels) or (channels, samples), and
    requires `sample_rate`, in Hz. Audio that cannot be decoded raises `InputError`.

    `audio_stream` selects a file's audio stream by index, instead of the one flagged as default. For a
    headerless file without a conventional suffix, pass `encoding` (mulaw, alaw, pcm16, float32, gsm, g722 or
    vox) and, as needed, `sample_rate` and `channels`.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        *,
        threads: int | None = None,
        labels: Sequence[str] | None = None,
        progress: ProgressCallback = ignore_progress,
    ) -> None:
        """Load a model.

        Args:
            model: A packaged model's name, or the path of a Tonewise ONNX file. None is "default". A packaged
                model downloads its encoder weights on first use.
            threads: The number of segments to classify in parallel. Defaults to the process's CPU quota.
                Results do not depend on it.
            labels: A subset of the model's classes. Probabilities are renormalized over it.
            progress: Called as `progress(task_name, completed_bytes, total_bytes)` during the download.

        Raises:
            ModelError: The model cannot be downloaded or loaded.
            UsageError: `threads` is below 1, or `labels` is empty or has an unknown class.
        """
        self.threads = _validate_threads(threads) or get_cpu_quota()
        emotion_model = EmotionModel(resolve_model_path(model, progress))
        self.classifier = SegmentClassifier(emotion_model, _select_labels(labels, emotion_model.card))

    @property
    def card(self) -> ModelCard:
        """The model's metadata: all of its classes, its threshold, training data and scores."""
        return self.classifier.model.card

    @property
    def labels(self) -> list[str]:
        """The classes that this recognizer predicts, in the card's order."""
        return list(self.classifier.labels)

    @property
    def takes_baseline(self) -> bool:
        """Whether the model supports speaker enrollment with `for_speaker`."""
        return self.classifier.model.takes_baseline

    def classify(
        self,
        audio: AudioSource,
        *,
        sample_rate: int | None = None,
        detect_speech: bool = True,
        **file_options: Unpack[FileOptions],
    ) -> Span:
        """Classify the audio as one unit: the duration-weighted mean of its segments' probabilities.

        Args:
            audio: The recording. Channels are downmixed.
            sample_rate: In Hz, for an array or a headerless file.
            detect_speech: False skips the VAD and treats everything but digital silence as speech.
            **file_options: `audio_stream`, `encoding` and `channels`. See the class.

        Returns:
            One span that covers the audio. Without speech, its `emotion` and `confidence` are None.
        """
        recording = Recording(audio, sample_rate=sample_rate, **file_options)
        (span,) = Timeline(self._create_clip_pipeline(recording, detect_speech), self.threads)
        return span

    def embed(
        self,
        audio: AudioSource,
        *,
        sample_rate: int | None = None,
        detect_speech: bool = True,
        **file_options: Unpack[FileOptions],
    ) -> Floats:
        """Compute the input of the model's classification head, averaged over the speech.

        Args:
            audio: The recording. Channels are downmixed.
            sample_rate: In Hz, for an array or a headerless file.
            detect_speech: False skips the VAD and treats everything but digital silence as speech.
            **file_options: `audio_stream`, `encoding` and `channels`. See the class.

        Returns:
            A float32 array of shape (embedding_dim,).

        Raises:
            InputError: The audio has no speech.
        """
        recording = Recording(audio, sample_rate=sample_rate, **file_options)
        return self._predict_clip(recording, detect_speech).embedding.astype(np.float32)

    def timeline(
        self,
        audio: AudioSource,
        *,
        sample_rate: int | None = None,
        whole: bool = False,
        split_channels: bool = False,
        turns: Sequence[Turn] | None = None,
        threads: int | None = None,
        progress: ProgressCallback = ignore_progress,
        **file_options: Unpack[FileOptions],
    ) -> Timeline:
        """Classify each speech segment of a recording, lazily and in constant memory.

        Args:
            audio: The recording.
            sample_rate: In Hz, for an array or a headerless file.
            whole: Yield one span for the recording, or for each split channel, instead of one per segment.
            split_channels: Analyze each channel separately or, in a file with several audio streams, each
                stream.
            turns: Yield one span per turn instead of one per segment. Turns may overlap.
            threads: Overrides the recognizer's thread count for this call.
            progress: Called as `progress(task_name, decoded_s, duration_s)` after each decoded block, and
                with 1 of 1 at the end. `duration_s` is None if the file's header has no duration.
            **file_options: `audio_stream`, `encoding` and `channels`. See the class.

        Returns:
            An iterator of spans, in time order within each channel. For a corrupt file, it raises
            `InputError` after the spans that could be decoded.

        Raises:
            UsageError: Both `whole` and `turns` are given, or a turn's times are negative or reversed.
        """
        if whole and turns is not None:
            raise UsageError(f"whole=True and turns are mutually exclusive, got {len(turns)} turns")
        pipeline = RecognitionPipeline(
            Recording(audio, sample_rate=sample_rate, **file_options),
            self.classifier,
            turns=[FULL_RECORDING] if whole else turns,
            split_channels=split_channels,
            progress=progress,
        )
        return Timeline(pipeline, _validate_threads(threads) or self.threads)

    def stream(self, sample_rate: int = 16_000) -> Stream:
        """Create a `Stream` for one channel of live audio at `sample_rate`, in Hz."""
        return Stream(self.classifier, sample_rate)

    def among(self, labels: Sequence[str] | None) -> Self:
        """Return a recognizer that shares this model and predicts only `labels`. None selects all classes.

        Raises:
            UsageError: `labels` is empty or has an unknown class.
        """
        return self._copy_with(labels=_select_labels(labels, self.card))

    def with_self_baseline(self, enabled: bool) -> Self:
        """Return a recognizer that shares this model, with online speaker normalization on or off.

        Args:
            enabled: True, as in a new recognizer, adjusts each segment using the same speaker's earlier
                segments in the recording. False classifies each segment independently.
        """
        return self._copy_with(self_baseline=enabled)

    def for_speaker(
        self,
        enrollment_audio: AudioSource | Sequence[AudioSource],
        *,
        sample_rate: int | None = None,
        who: str | int | None = None,
        **file_options: Unpack[FileOptions],
    ) -> Self:
        """Return a recognizer that shares this model, with a speaker enrolled.

        Enrollment replaces online speaker normalization for that speaker. Chain calls to enroll several.

        Args:
            enrollment_audio: A recording of the speaker's neutral speech, or a list of recordings. It needs
                at least 2 s of speech in total; 10 s is recommended.
            sample_rate: In Hz, for arrays or headerless files.
            who: A speaker name in `turns`, or the index of a split channel. None applies the enrollment to
                all speech that has no other.
            **file_options: `audio_stream`, `encoding` and `channels`. See the class.

        Raises:
            InputError: A recording has no speech, or the total is under 2 s.
            UsageError: `takes_baseline` is False.
        """
        if not self.takes_baseline:
            raise UsageError(f"model {self.card.name} takes no baseline: it has no speaker normalizer")
        # A list of numbers is one waveform.
        is_recording_list = isinstance(enrollment_audio, list | tuple) and not any(
            isinstance(item, Real) for item in enrollment_audio[:1]
        )
        recordings: Any = enrollment_audio if is_recording_list else [enrollment_audio]
        unnormalized = self._copy_with(self_baseline=False, baselines={})
        outputs = [
            unnormalized._predict_clip(
                Recording(audio, sample_rate=sample_rate, **file_options), detect_speech=True
            )
            for audio in recordings
        ]
        if (speech_s := sum(output.duration_s for output in outputs)) < MIN_ENROLLMENT_S:
            raise InputError(f"a baseline needs {MIN_ENROLLMENT_S} s of speech or more, got {speech_s:.1f} s")
        return self._copy_with(baselines={**self.classifier.baselines, who: reduce(add, outputs)})

    def _copy_with(self, **classifier_changes: Any) -> Self:
        recognizer = copy.copy(self)
        recognizer.classifier = replace(self.classifier, **classifier_changes)
        return recognizer

    def _create_clip_pipeline(self, recording: Recording, detect_speech: bool) -> RecognitionPipeline:
        return RecognitionPipeline(
            recording, self.classifier, turns=[FULL_RECORDING], detect_speech=detect_speech
        )

    def _predict_clip(self, recording: Recording, detect_speech: bool) -> ModelOutput:
        pipeline = self._create_clip_pipeline(recording, detect_speech)
        (prediction,) = pipeline.generate_predictions(self.threads)
        if prediction.output is None:
            raise InputError(f"{pipeline.recording_name}: no speech detected")
        return prediction.output


def _validate_threads(threads: int | None) -> int | None:
    if threads is not None and threads < 1:
        raise UsageError(f"threads must be at least 1, got {threads}")
    return threads


def _select_labels(labels: Sequence[str] | None, card: ModelCard) -> list[str]:
    if labels is None:
        return card.labels
    if isinstance(labels, str) or not labels:
        raise UsageError(f"labels must be a non-empty list of class names, got {labels!r}")
    if unknown_labels := [label for label in labels if label not in card.labels]:
        raise UsageError(
            f"the model has no class {unknown_labels[0]!r}; labels must be among {', '.join(card.labels)}"
        )
    return [label for label in card.labels if label in labels]
