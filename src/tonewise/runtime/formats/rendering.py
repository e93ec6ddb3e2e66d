"""Format selection and rendering, shared by the command line and the server."""

from collections.abc import Iterable, Iterator, Sequence

from tonewise.runtime.errors import UsageError
from tonewise.runtime.formats import FORMATS, OutputFormat
from tonewise.runtime.formats.table import make_table_format
from tonewise.runtime.inference.analysis import Analysis
from tonewise.runtime.inference.summary import summarize_analyses

FORMAT_NAMES = ["table", *FORMATS]


def resolve_format(
    name: str,
    *,
    whole: bool,
    segments: bool,
    summary: bool,
    sort: bool,
    option_prefix: str,
    to_stdout: bool = False,
) -> OutputFormat:
    """Return the format `name`, or raise UsageError if the options that are set conflict.

    `option_prefix` precedes option names in error messages: "--" on the command line, "" in the server.
    """
    if whole and (segments or summary):
        conflicting_option = "segments" if segments else "summary"
        raise UsageError(
            f"{option_prefix}whole and {option_prefix}{conflicting_option} are mutually exclusive"
        )
    if sort and not summary:
        raise UsageError(f"{option_prefix}sort requires {option_prefix}summary")
    output_format = FORMATS.get(name) or make_table_format(whole=whole, to_stdout=to_stdout)
    if summary and not output_format.format_summary:
        valid_names = ["table", *(key for key, candidate in FORMATS.items() if candidate.format_summary)]
        raise UsageError(
            f"{option_prefix}summary cannot be written as {name}; "
            f"{option_prefix}format must be one of {', '.join(valid_names)}"
        )
    return output_format


def render_analyses(
    output_format: OutputFormat,
    analyses: Iterable[Analysis],
    *,
    labels: Sequence[str],
    sort_emotion: str | None,
) -> Iterator[str]:
    """Yield the formatted spans or, if `sort_emotion` is set, the summary ranked by that emotion."""
    if sort_emotion and output_format.format_summary:
        yield from output_format.format_summary(summarize_analyses(analyses, sort=sort_emotion), labels)
    elif output_format.single_recording:
        for analysis in analyses:
            analysis.spans = list(analysis.spans)
            if analysis.duration_s > 0 or not analysis.error_message:
                yield from output_format.format_spans([analysis], labels)
    else:
        yield from output_format.format_spans(analyses, labels)
