"""`tonewise train`."""

from pathlib import Path
from typing import Annotated

import typer

from tonewise.apps.cli.console import stdout
from tonewise.apps.cli.corpus_options import Drop, Merge, Subset, load_corpora
from tonewise.apps.cli.options import SettingsOption, ThreadsOption, parse_settings
from tonewise.apps.cli.output import validate_output_paths
from tonewise.apps.cli.progress import show_progress_bars
from tonewise.apps.cli.reports import exit_if_unreadable
from tonewise.apps.cli.training_options import DeviceOption, RecipeOption, SeedOption
from tonewise.runtime.errors import UsageError
from tonewise.runtime.utils.text import replace_control_characters


def train(
    paths: Annotated[list[Path], typer.Argument(metavar="CORPUS...", help="Directories or manifests.")],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="MODEL.onnx", help="Output model file.")],
    recipe: RecipeOption = "default",
    settings: SettingsOption = None,
    merge: Merge = None,
    drop: Drop = None,
    subset: Subset = None,
    seed: SeedOption = 0,
    device: DeviceOption = "cpu",
    threads: ThreadsOption = None,
) -> None:
    """Train a model for `analyze --model`. Rerun the command to resume."""
    from tonewise.experiments import train as experiment

    if output.suffix.lower() != ".onnx":
        raise UsageError(f"--output must end in .onnx, got {output}")
    validate_output_paths([output], input_paths=paths, allow_onnx=True)
    corpus = load_corpora(paths, merge, drop, subset)
    with show_progress_bars() as progress:
        result = experiment.train(
            corpus,
            output,
            recipe=recipe,
            settings=parse_settings(settings),
            seed=seed,
            device=device,
            threads=threads,
            progress=progress,
        )
    card = result.card
    clip_count = sum(dataset.clips for dataset in card.training_data)
    lines = [f"Wrote {output}: {', '.join(card.labels)}; {clip_count:,} clips"]
    lines += [f"{score.name} {score.value:.1%} ({score.protocol})" for score in card.scores]
    for line in [*lines, *card.notes, "For a score to report, use tonewise crossval."]:
        stdout.print(replace_control_characters(line), soft_wrap=True)
    exit_if_unreadable(result.skipped, corpus)
