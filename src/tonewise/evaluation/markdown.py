"""Markdown table rendering. Imports no third-party package, so that benchmarks can use it."""

from collections.abc import Iterable, Sequence


def format_markdown_row(cells: Iterable[object]) -> str:
    return f"| {' | '.join(map(str, cells))} |\n"


def format_markdown_table(
    header: Sequence[object], rows: Iterable[Iterable[object]], *, align_right: bool = False
) -> str:
    """Every line ends in a newline. `align_right` applies to all columns except the first."""
    delimiters = ["---", *["---:" if align_right else "---"] * (len(header) - 1)]
    return "".join(map(format_markdown_row, [header, delimiters, *rows]))
