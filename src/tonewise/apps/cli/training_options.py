"""Options shared by the training commands."""

from typing import Annotated, Literal

import typer

RecipeOption = Annotated[
    str,
    typer.Option("--recipe", metavar="NAME|FILE.py", help="A recipe that `info` lists, or a recipe file."),
]
SeedOption = Annotated[
    int, typer.Option(metavar="N", min=0, help="Random seed. The same seed gives the same model.")
]
DeviceOption = Annotated[Literal["cpu", "cuda"], typer.Option("--device", help="The device to train on.")]
