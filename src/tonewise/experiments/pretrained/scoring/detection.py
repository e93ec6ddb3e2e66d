"""Speech that is found, and music and nonverbal sounds that are mistaken for speech or emotion."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path

from tonewise.corpora import Utterance
from tonewise.corpora.tables import read_table
from tonewise.experiments.pretrained.scoring.evaluator import ModelCardEvaluator
from tonewise.experiments.pretrained.scoring.metrics import Measurement, compute_mean
from tonewise.runtime.audio.recording import read_audio
from tonewise.runtime.audio.waveform import SAMPLE_RATE
from tonewise.runtime.types import Span

NEGATIVE_EMOTIONS = ("angry", "disgusted", "fearful", "sad")
FRAMES_PER_S = 100


def measure_detection(evaluator: ModelCardEvaluator) -> Iterator[Measurement]:
    for corpus in ("meetings", "calls"):
        paths, turns = evaluator.list_recordings(corpus), evaluator.read_test_clips(corpus)
        found_s = reference_s = span_s = 0.0
        for path, spans in zip(paths, evaluator.analyze_files(paths), strict=True):
            reference = [turn for turn in turns if turn.path == path]
            found_s += compute_overlap_s(spans, reference)
            reference_s += compute_overlap_s(reference, reference)
            span_s += sum(span.duration for span in spans)
        protocol = "time of the reference turns that is in a span; whole recordings"
        yield Measurement(f"Speech found: {corpus}", found_s / reference_s, protocol)
        precision = found_s / span_s if span_s else math.nan
        yield Measurement(
            f"Span precision: {corpus}", precision, "time of those spans that is in a reference turn"
        )

    def list_manifest_paths(corpus: str, split: str | None = None) -> list[Path]:
        directory = evaluator.data_directory / corpus
        rows = read_table(directory / "manifest.csv", ["path"]).rows
        return [directory / row.cells["path"] for row in rows if split in (None, row.cells.get("split"))]

    paths = list_manifest_paths("music", "test")
    span_s = sum(span.duration for spans in evaluator.analyze_files(paths) for span in spans)
    music_s = sum(len(read_audio(path)) for path in paths) / SAMPLE_RATE
    yield Measurement("Music in a span", span_s / music_s, "time of the test excerpts")
    timelines = evaluator.analyze_files(list_manifest_paths("nonverbal"))
    yield Measurement(
        "Nonverbal sounds with a confident negative emotion",
        compute_mean(
            any(span.emotion in NEGATIVE_EMOTIONS and not span.uncertain for span in spans)
            for spans in timelines
        ),
        "clips of laughter, coughs and breathing with a span that is not `uncertain` and is one of "
        f"{', '.join(NEGATIVE_EMOTIONS)}",
    )


def compute_overlap_s(first: Iterable[Span | Utterance], second: Iterable[Span | Utterance]) -> float:
    """Return the time that is in both sets of ranges. Ranges within one set may overlap."""
    return len(_list_frames(first) & _list_frames(second)) / FRAMES_PER_S


def _list_frames(ranges: Iterable[Span | Utterance]) -> set[int]:
    return {
        frame
        for item in ranges
        for frame in range(round((item.start or 0) * FRAMES_PER_S), round((item.end or 0) * FRAMES_PER_S))
    }
