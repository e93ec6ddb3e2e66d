"""Score a model on every test condition of docs/model-card.md, and print the tables as Markdown."""

import argparse
import sys
from pathlib import Path

from tonewise.apps.cli.progress import show_progress_bars
from tonewise.evaluation.run import write_json
from tonewise.experiments.pretrained.scoring import ModelCardEvaluator
from tonewise.experiments.pretrained.scoring.plot import save_neutral_bias_plot
from tonewise.experiments.pretrained.scoring.report import (
    SECTIONS,
    build_json_record,
    compute_report,
    format_report,
)
from tonewise.runtime.errors import TonewiseError


def parse_output_path(text: str) -> Path:
    """Reject a wrong path before the scoring, which takes minutes."""
    path = Path(text)
    if path.is_dir() or not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"must be a file in an existing directory, got {text!r}")
    return path


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the data directory")
    parser.add_argument("--model", type=Path, help="an ONNX model file (default: the packaged model)")
    parser.add_argument(
        "--json", type=parse_output_path, metavar="FILE", help="also write the measurements as JSON"
    )
    parser.add_argument(
        "--only",
        action="append",
        choices=SECTIONS,
        metavar="SECTION",
        help=f"score only this section; repeatable. One of {', '.join(SECTIONS)}",
    )
    parser.add_argument(
        "--plot",
        type=parse_output_path,
        metavar="FILE",
        help="a PNG file for the plot of scores against the neutral bias",
    )
    return parser.parse_args()


if __name__ == "__main__":
    arguments = parse_arguments()
    try:
        with show_progress_bars() as progress:
            evaluator = ModelCardEvaluator(arguments.model, arguments.data, progress)
            report = compute_report(evaluator, arguments.only)
        print(format_report(report), end="")
        if arguments.json:
            write_json(build_json_record(report), arguments.json)
        if arguments.plot:
            save_neutral_bias_plot(evaluator, arguments.plot)
    except (TonewiseError, OSError) as error:
        sys.exit(f"error: {error}")
