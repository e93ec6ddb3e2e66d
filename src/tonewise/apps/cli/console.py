"""Console output. Results go to stdout; progress, notices and errors go to stderr."""

from rich.console import Console

from tonewise.runtime.utils.text import replace_control_characters

# Markup and emoji codes are disabled so that file names and labels print literally.
stdout = Console(markup=False, emoji=False, highlight=False)
stderr = Console(markup=False, emoji=False, highlight=False, stderr=True)


def print_notice(message: object, style: str = "dim") -> None:
    stderr.print(f"tonewise: {replace_control_characters(message)}", style=style, soft_wrap=True)


def print_error(error: object) -> None:
    print_notice(error, "red")
