"""JSON Lines writer: one span or summary per line."""

import json
from collections.abc import Iterable, Iterator, Sequence

from tonewise.runtime.inference.analysis import Analysis
from tonewise.runtime.inference.summary import Summary


def format_spans(analyses: Iterable[Analysis], labels: Sequence[str]) -> Iterator[str]:
    return (json.dumps(span.to_dict()) + "\n" for analysis in analyses for span in analysis.spans)


def format_summary(summaries: Sequence[Summary], labels: Sequence[str]) -> Iterator[str]:
    return (json.dumps(summary.to_dict()) + "\n" for summary in summaries)
