"""Column alignment and styling. Rich's Table takes seconds for thousands of rows, and truncates in a pipe."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from rich.cells import cell_len
from rich.color import ColorSystem
from rich.console import COLOR_SYSTEMS, Console
from rich.style import Style

from tonewise.runtime.utils.text import replace_control_characters

COLUMN_GAP = "  "
MIN_WRAP_WIDTH = 24


class Cell(NamedTuple):
    text: str = ""
    style: str = ""
    align_right: bool = False


@dataclass(frozen=True)
class TextTable:
    """The defaults give unstyled text of unlimited width."""

    color_system: ColorSystem | None = None
    width: int | None = None

    @classmethod
    def from_stdout(cls) -> Self:
        """Detect the color support and the terminal width of stdout."""
        console = Console()
        color_system = None if console.no_color else COLOR_SYSTEMS.get(console.color_system or "")
        return cls(color_system, console.width if console.is_terminal else None)

    def apply_style(self, text: str, style: str = "") -> str:
        text = replace_control_characters(text)
        return Style.parse(style).render(text, color_system=self.color_system) if style else text

    def format_rows(
        self, rows: Sequence[Sequence[Cell]], *, header: Sequence[str] = (), indent: str = ""
    ) -> Iterator[str]:
        """Yield one aligned line per row, omitting columns whose cells are all empty."""
        columns = list(zip(*rows, strict=True))
        column_indices = [index for index, column in enumerate(columns) if any(cell.text for cell in column)]
        if header and rows:
            header_cells = [
                Cell(title, "dim", any(cell.align_right for cell in column))
                for title, column in zip(header, columns, strict=True)
            ]
            rows = [header_cells, *rows]
        widths = [
            max(cell_len(replace_control_characters(row[index].text)) for row in rows)
            for index in column_indices
        ]
        for row in rows:
            yield self.format_row([row[index] for index in column_indices], widths, indent=indent)

    def format_row(self, cells: Sequence[Cell], widths: Sequence[int], *, indent: str = "") -> str:
        """Format one line. If it exceeds `self.width`, the last cell wraps within its column."""
        line = indent
        for cell, width in zip(cells[:-1], widths, strict=False):
            line += self._pad_cell(cell, width) + COLUMN_GAP
        last_cell = cells[-1]
        margin = len(indent) + sum(width + len(COLUMN_GAP) for width in widths[: len(cells) - 1])
        available_width = self.width - margin if self.width else 0
        if available_width >= MIN_WRAP_WIDTH and (text_width := cell_len(last_cell.text)) > available_width:
            # textwrap counts characters, but a wide character occupies two terminal cells.
            wrapped_lines = textwrap.wrap(last_cell.text, available_width * len(last_cell.text) // text_width)
            styled_lines = (self.apply_style(text, last_cell.style) for text in wrapped_lines)
            return line + f"\n{' ' * margin}".join(styled_lines) + "\n"
        return (line + self._pad_cell(last_cell, widths[-1])).rstrip() + "\n"

    def _pad_cell(self, cell: Cell, width: int) -> str:
        padding = " " * (width - cell_len(replace_control_characters(cell.text)))
        text = self.apply_style(cell.text, cell.style)
        return padding + text if cell.align_right else text + padding
