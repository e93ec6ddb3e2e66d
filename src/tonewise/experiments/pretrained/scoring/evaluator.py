"""Runs one model on the test sets: clips alone, with a baseline, and as the turns of a recording."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from tonewise.corpora import Utterance, read_corpus
from tonewise.evaluation.prediction import Prediction
from tonewise.experiments.pretrained.scoring.metrics import ClipResult
from tonewise.experiments.pretrained.scoring.sampling import create_rng
from tonewise.runtime.audio.recording import read_audio
from tonewise.runtime.audio.waveform import SAMPLE_RATE, Samples
from tonewise.runtime.errors import InputError
from tonewise.runtime.formats.readers import read_turns
from tonewise.runtime.inference.recognizer import Recognizer
from tonewise.runtime.models.model import EmotionModel, ModelOutput
from tonewise.runtime.types import Floats, Span, Turn
from tonewise.runtime.utils.parallel import map_in_threads
from tonewise.runtime.utils.progress import ProgressCallback, ignore_progress
from tonewise.runtime.vad.features import HOP_SAMPLES

CROSS_CORPUS_SETS = ("ravdess", "nemo", "emotale", "korean")
# The splits of training corpora that are scored. Other corpora are scored whole.
TEST_SPLITS = {"cremad": "test", "everyday": "test", "calls": "validation", "learners": "validation"}
BASELINE_CLIP_COUNT = 4
PAUSE_FRAMES = 30  # 0.6 s between the turns of a simulated recording.

Degradation = Callable[[Samples, np.random.Generator], Samples]


class ModelCardEvaluator:
    """Runs one model on the test sets in `data_directory`, which `corpus` parameters name by subdirectory.

    Raises:
        InputError: From any method, if a test clip is unreadable. A score on fewer clips is not comparable.
    """

    def __init__(
        self, model_path: Path | None, data_directory: Path, progress: ProgressCallback = ignore_progress
    ) -> None:
        self.recognizer = Recognizer(model_path, threads=1)  # Parallelism is across clips and recordings.
        self.model = self.recognizer.classifier.model
        _memoize_predict(self.model)
        self.data_directory, self.progress = data_directory, progress
        self.read_test_clips = cache(self._read_test_clips)
        self.read_waveform = cache(self._read_waveform)
        self._classify_clip = cache(self._classify_uncached)
        self._read_timeline = cache(lambda path: list(self.recognizer.timeline(path)))

    def predict_clean(self, corpus: str) -> list[Prediction]:
        return [result.to_prediction() for result in self.classify_corpus(corpus)]

    def classify_corpus(self, corpus: str) -> list[ClipResult]:
        """Classify each test clip alone, except those of a class that the model does not have."""
        labels = self.recognizer.labels
        return self.classify_clips([clip for clip in self.read_test_clips(corpus) if clip.emotion in labels])

    def classify_clips(
        self,
        clips: Sequence[Utterance],
        degradation: Degradation | None = None,
        *,
        labels: tuple[str, ...] | None = None,
    ) -> list[ClipResult]:
        """Classify each clip alone."""
        return self._map_items(lambda clip: self._classify_clip(clip, degradation, labels), clips, "clips")

    def classify_with_baseline(
        self,
        corpus: str,
        clips: Sequence[Utterance],
        degradation: Degradation | None = None,
        baseline_degradation: Degradation | None = None,
    ) -> list[ClipResult]:
        """Give each clip a baseline of up to BASELINE_CLIP_COUNT other neutral clips of its speaker."""
        neutral_clips = [clip for clip in self.read_test_clips(corpus) if clip.emotion == "neutral"]

        @cache
        def enroll_speaker(*baseline_clips: Utterance) -> Recognizer:
            waveforms = [self.read_waveform(clip, baseline_degradation) for clip in baseline_clips]
            try:
                return self.recognizer.for_speaker(waveforms, sample_rate=SAMPLE_RATE)
            except InputError:  # Too little speech was detected, so a user would have no baseline either.
                return self.recognizer

        def classify_clip(clip: Utterance) -> ClipResult:
            others = [other for other in neutral_clips if other.speaker == clip.speaker and other != clip]
            recognizer = enroll_speaker(*others[:BASELINE_CLIP_COUNT])
            waveform = self.read_waveform(clip, degradation)
            return ClipResult(clip, recognizer.classify(waveform, sample_rate=SAMPLE_RATE))

        return self._map_items(classify_clip, clips, "clips with a baseline")

    def classify_recordings(
        self, recordings: Iterable[Sequence[Utterance]], degradation: Degradation | None = None
    ) -> list[list[ClipResult]]:
        """Join each sequence of clips into one speaker's recording, and analyze it with default settings."""

        def classify_recording(clips: Sequence[Utterance]) -> list[ClipResult]:
            samples, turns = join_waveforms([self.read_waveform(clip, degradation) for clip in clips])
            spans = self.recognizer.timeline(samples, sample_rate=SAMPLE_RATE, turns=turns)
            return [ClipResult(clip, span) for clip, span in zip(clips, spans, strict=True)]

        return self._map_items(classify_recording, list(recordings), "simulated recordings")

    def analyze_files(self, paths: Sequence[Path]) -> list[list[Span]]:
        """Return each file's timeline under default settings."""
        return self._map_items(self._read_timeline, paths, "recordings")

    def list_recordings(self, corpus: str) -> list[Path]:
        """Return the files that contain the test clips of `corpus`."""
        return sorted({clip.path for clip in self.read_test_clips(corpus)})

    def _read_test_clips(self, corpus: str) -> list[Utterance]:
        directory = self.data_directory / corpus
        if corpus == "meetings":
            return read_meeting_turns(directory)
        contents = read_corpus(directory, subset=TEST_SPLITS.get(corpus))
        if contents.skipped:
            raise InputError(f"{directory}: {contents.skipped[0].item}: {contents.skipped[0].reason}")
        return contents.utterances

    def _read_waveform(self, clip: Utterance, degradation: Degradation | None) -> Samples:
        """The seed is the file name, so a clip gets the same noise or RIR in every protocol."""
        if degradation is None:
            return read_audio(clip.path, start=clip.start, end=clip.end)
        return degradation(self.read_waveform(clip, None), create_rng(clip.path.name, clip.start))

    def _classify_uncached(
        self, clip: Utterance, degradation: Degradation | None, labels: tuple[str, ...] | None
    ) -> ClipResult:
        waveform = self.read_waveform(clip, degradation)
        return ClipResult(clip, self.recognizer.among(labels).classify(waveform, sample_rate=SAMPLE_RATE))

    def _map_items[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item], description: str
    ) -> list[Result]:
        results = []
        for result in map_in_threads(function, items):
            results.append(result)
            self.progress(f"Scoring {description}", len(results), len(items))
        return results


def read_meeting_turns(directory: Path) -> list[Utterance]:
    """Return the turns of `speech.rttm`. They have no emotion labels, and are assumed to be neutral."""
    return [
        Utterance(directory / f"{recording_id}.opus", "neutral", turn.speaker, start=turn.start, end=turn.end)
        for recording_id, turns in read_turns(directory / "speech.rttm").items()
        for turn in turns
    ]


def join_waveforms(waveforms: Iterable[Samples]) -> tuple[Samples, list[Turn]]:
    """Concatenate with pauses. Turns start on VAD frames, so a clip has the same segments as it has alone."""
    chunks, turns, offset = [], [], 0
    for samples in waveforms:
        turns.append(Turn(offset / SAMPLE_RATE, (offset + len(samples)) / SAMPLE_RATE))
        chunks.append(np.pad(samples, (0, -len(samples) % HOP_SAMPLES + PAUSE_FRAMES * HOP_SAMPLES)))
        offset += len(chunks[-1])
    return np.concatenate(chunks), turns


def _memoize_predict(model: EmotionModel) -> None:
    """Most protocols reuse the same segments, and inference is most of their cost."""
    predict = model.predict
    outputs: dict[tuple[bytes | None, ...], ModelOutput] = {}

    def predict_memoized(*arrays: Floats | None) -> ModelOutput:
        key = tuple(None if array is None else hashlib.sha256(array.tobytes()).digest() for array in arrays)
        if key not in outputs:
            outputs[key] = predict(*arrays)  # type: ignore[arg-type]
        return outputs[key]

    vars(model)["predict"] = predict_memoized
