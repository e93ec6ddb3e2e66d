"""Speech that is not acted: how much of it is classified as neutral, and CORAA's non-neutral AUC."""

from collections.abc import Iterator
from itertools import chain

from tonewise.corpora import Utterance
from tonewise.evaluation.splits import group_by
from tonewise.experiments.pretrained.scoring.evaluator import ModelCardEvaluator
from tonewise.experiments.pretrained.scoring.metrics import (
    Measurement,
    compute_mean,
    compute_neutral_fraction,
    compute_non_neutral_auc,
)
from tonewise.runtime.types import Span

ADULT_AGE = 18


def classify_neutral_sets(evaluator: ModelCardEvaluator) -> Iterator[tuple[str, list[Span], str]]:
    """Yield (title, spans, description) for each set of presumably neutral clips, each classified alone."""

    def classify_clips(clips: list[Utterance]) -> list[Span]:
        return [span for clip, span in evaluator.classify_clips(clips) if clip.emotion == "neutral"]

    read_clips = evaluator.read_test_clips
    yield "calls", classify_clips(read_clips("calls")), "turns of the validation speakers"
    children = [clip for clip in read_clips("learners") if int(clip.extra["age"]) < ADULT_AGE]
    yield "children", classify_clips(children), f"validation speakers of learners who are under {ADULT_AGE}"
    yield "everyday", classify_clips(read_clips("everyday")), "read sentences in the test languages"
    recognizer = evaluator.recognizer.with_self_baseline(False)
    segments = [span for path in evaluator.list_recordings("meetings") for span in recognizer.timeline(path)]
    yield "meetings", segments, "the VAD's segments"
    yield "meeting turns", classify_clips(read_clips("meetings")), "the reference turns, which may overlap"
    yield "coraa", classify_clips(read_clips("coraa")), "segments that are labeled neutral"


def measure_neutral_alone(evaluator: ModelCardEvaluator) -> Iterator[Measurement]:
    for title, spans, description in classify_neutral_sets(evaluator):
        protocol = f"{description}; each alone; by count, among those with detected speech"
        yield Measurement(f"Neutral alone: {title}", compute_neutral_fraction(spans), protocol)
        if not all(span.emotion for span in spans):
            missed_fraction = compute_mean(span.emotion is None for span in spans)
            yield Measurement(f"No speech detected: {title}", missed_fraction, description)


def measure_neutral_in_recordings(evaluator: ModelCardEvaluator) -> Iterator[Measurement]:
    for corpus, description in {
        "calls": "each validation speaker's side",
        "meetings": "each excerpt",
    }.items():
        spans = chain.from_iterable(evaluator.analyze_files(evaluator.list_recordings(corpus)))
        protocol = f"{description} whole, with default settings; by count of spans"
        yield Measurement(f"Neutral in recordings: {corpus}", compute_neutral_fraction(spans), protocol)
    recordings = group_by(evaluator.read_test_clips("coraa"), lambda clip: clip.speaker)
    results = list(chain.from_iterable(evaluator.classify_recordings(recordings)))
    protocol = "each recording's segments joined in order, with default settings"
    neutral_fraction = compute_neutral_fraction(span for clip, span in results if clip.emotion == "neutral")
    yield Measurement("Neutral in recordings: coraa", neutral_fraction, f"{protocol}; those labeled neutral")
    yield Measurement("Non-neutral AUC in recordings", compute_non_neutral_auc(results), f"coraa; {protocol}")


def measure_spontaneous(evaluator: ModelCardEvaluator) -> Iterator[Measurement]:
    auc = compute_non_neutral_auc(evaluator.classify_clips(evaluator.read_test_clips("coraa")))
    yield Measurement(
        "Non-neutral AUC", auc, "coraa, spontaneous speech; each segment alone, ranked by 1 - P(neutral)"
    )
