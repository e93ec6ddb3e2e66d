"""Per-track statistics of recordings, ranked by the peak strength of one emotion."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from heapq import nlargest
from typing import Any

from tonewise.runtime.errors import UsageError
from tonewise.runtime.inference.analysis import Analysis, TrackId, group_spans_by_track
from tonewise.runtime.types import Span
from tonewise.runtime.utils.text import normalize_nfc

PEAK_SEGMENT_COUNT = 3
FULL_WEIGHT_S = (
    1.0  # Shorter spans are weighted by duration, so that a cough cannot outrank sustained speech.
)


@dataclass(frozen=True, slots=True)
class PeakSegment:
    start: float
    end: float
    strength: float  # The emotion's probability times min(1, duration / FULL_WEIGHT_S).


@dataclass(frozen=True, slots=True)
class Summary:
    """Statistics of one track (a channel or speaker) of one recording."""

    file: str | None
    track: TrackId
    duration_s: float
    speech_s: float
    shares: dict[str, float]  # Each emotion's fraction of `speech_s`, in descending order.
    sort: str  # The emotion to which `strength` and `moments` refer.
    strength: float  # The maximum over spans. A mean would be diluted in a long, mostly neutral recording.
    moments: list[PeakSegment]  # In descending order of strength.

    def to_dict(self) -> dict[str, Any]:
        return {
            "file": self.file,
            **self.track._asdict(),
            "duration": round(self.duration_s, 3),
            "speech": round(self.speech_s, 3),
            "shares": {emotion: round(fraction, 4) for emotion, fraction in self.shares.items()},
            "sort": self.sort,
            "strength": self.strength,
            "moments": [asdict(segment) for segment in self.moments],
        }


def resolve_sort_emotion(sort: str | None, labels: Sequence[str]) -> str:
    """Validate `sort`. It defaults to "angry" or, failing that, to the first label other than "neutral"."""
    if not sort:
        return min(labels, key=lambda label: (label != "angry", label == "neutral"))
    if (sort := normalize_nfc(sort)) not in labels:
        raise UsageError(f"sort must be one of {', '.join(labels)}, got {sort!r}")
    return sort


def summarize_analyses(analyses: Iterable[Analysis], *, sort: str) -> list[Summary]:
    """Return one summary per track, in descending order of the peak strength of the emotion `sort`."""
    summaries = []
    for analysis in analyses:
        spans = list(analysis.spans)
        if spans or not analysis.error_message:
            summaries += [
                _summarize_track(analysis, track, track_spans, sort)
                for track, track_spans in group_spans_by_track(spans, analysis.channels).items()
            ]
    return sorted(
        summaries,
        key=lambda summary: (summary.strength, summary.shares.get(sort, 0), summary.speech_s > 0),
        reverse=True,
    )


def compute_emotion_durations(spans: Iterable[Span]) -> dict[str, float]:
    """Return the total duration in seconds of each predicted emotion, in descending order."""
    durations_s: dict[str, float] = defaultdict(float)
    for span in spans:
        if span.emotion is not None and span.duration > 0:
            durations_s[span.emotion] += span.duration
    return dict(sorted(durations_s.items(), key=lambda item: -item[1]))


def _summarize_track(analysis: Analysis, track: TrackId, spans: Sequence[Span], sort: str) -> Summary:
    def compute_strength(span: Span) -> float:
        return round(span.probabilities.get(sort, 0.0) * min(1, span.duration / FULL_WEIGHT_S), 4)

    durations_s = compute_emotion_durations(spans)
    speech_s = sum(durations_s.values(), 0.0)
    peak_spans = nlargest(
        PEAK_SEGMENT_COUNT, (span for span in spans if span.emotion == sort), compute_strength
    )
    return Summary(
        file=analysis.file,
        track=track,
        duration_s=analysis.duration_s,
        speech_s=speech_s,
        shares={emotion: duration_s / speech_s for emotion, duration_s in durations_s.items()},
        sort=sort,
        strength=max(map(compute_strength, spans), default=0.0),
        moments=[PeakSegment(span.start, span.end, compute_strength(span)) for span in peak_spans],
    )
