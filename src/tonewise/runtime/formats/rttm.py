"""RTTM writer. RTTM has no emotion field: the name field stores the emotion, and the subtype the speaker."""

from collections.abc import Iterable, Iterator, Sequence

from tonewise.runtime.formats._cues import iterate_cues
from tonewise.runtime.inference.analysis import Analysis
from tonewise.runtime.utils.text import make_identifier


def format_spans(analyses: Iterable[Analysis], labels: Sequence[str]) -> Iterator[str]:
    for analysis in analyses:
        for start_ms, end_ms, span in iterate_cues(analysis.spans):
            if span.emotion:
                yield (
                    f"SPEAKER {make_identifier(analysis.name)} {(span.channel or 0) + 1} "
                    f"{start_ms / 1000:.3f} {(end_ms - start_ms) / 1000:.3f} "
                    f"<NA> {make_identifier(span.speaker or '<NA>')} "
                    f"{make_identifier(span.emotion)} <NA> <NA>\n"
                )
