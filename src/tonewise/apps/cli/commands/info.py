"""`tonewise info`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from tonewise import Recognizer
from tonewise.apps.cli.output import print_text
from tonewise.runtime.formats.palette import assign_colors
from tonewise.runtime.formats.text_table import COLUMN_GAP, Cell, TextTable
from tonewise.runtime.models.card import ModelCard, summarize_card
from tonewise.runtime.models.registry import read_packaged_card
from tonewise.training.recipes import RECIPES


def info(
    model: Annotated[Path | None, typer.Argument(help="A model file. Default: the default model.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show a model's card and the available training recipes."""
    card = Recognizer(model, threads=1).card if model else read_packaged_card()
    if as_json:
        print_text(json.dumps(summarize_card(card) | {"recipes": RECIPES}, indent=2) + "\n")
    else:
        print_text("".join(_format_card(card, TextTable.from_stdout())))


def _format_card(card: ModelCard, table: TextTable) -> Iterator[str]:
    labels = (table.apply_style(label, color) for label, color in assign_colors(card.labels).items())
    yield f"{table.apply_style(card.name, 'bold')}\n{COLUMN_GAP}{' '.join(labels)}\n\n"
    metadata = {
        "recipe": card.recipe,
        "uncertain": f"below {card.threshold:.0%} confidence",
        "window": f"{card.min_window_s:g} to {card.max_window_s:g} s",
        "licence": card.licence,
        "settings": ", ".join(f"{key}={value}" for key, value in card.settings.items()),
    }
    metadata_rows = [[Cell(key, "dim"), Cell(value)] for key, value in metadata.items() if value]
    yield from table.format_rows(metadata_rows, indent=COLUMN_GAP)
    sections = {
        "Scores": [
            [Cell(f"{score.value:.1%}", "bold", align_right=True), Cell(f"{score.name}: {score.protocol}")]
            for score in card.scores
        ],
        "Training data": [
            [
                Cell(corpus.name),
                Cell(f"{corpus.clips:,} clips", align_right=True),
                Cell(f"{len(corpus.speakers):,} speakers" if corpus.speakers else "", align_right=True),
                Cell("; ".join(filter(None, [corpus.credit, corpus.licence]))),
            ]
            for corpus in card.training_data
        ],
        "Notes": [[Cell("-"), Cell(note)] for note in card.notes],
        "Recipes for tonewise train": [
            [Cell(name), Cell(description)] for name, description in RECIPES.items()
        ],
    }
    for title, rows in sections.items():
        if rows:
            yield f"\n{table.apply_style(title, 'bold')}\n"
            yield from table.format_rows(rows, indent=COLUMN_GAP)
