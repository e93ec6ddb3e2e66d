"""Build a VAD and an emotion model as docs/model-build.md describes: `make model DATA=directory`."""

import argparse
from pathlib import Path

import onnx

from tonewise.apps.cli.progress import show_progress_bars
from tonewise.evaluation.run import write_json
from tonewise.experiments.pretrained.build import build_model
from tonewise.experiments.pretrained.scoring.report import build_json_record, format_report
from tonewise.experiments.pretrained.vad import build_vad
from tonewise.runtime.models.assembly import insert_encoder_weights
from tonewise.runtime.models.registry import DEFAULT_SKELETON_PATH
from tonewise.runtime.vad.model import VAD_MODEL_PATH

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the data directory")
    parser.add_argument("--keep-detector", action="store_true", help="do not retrain the VAD")
    parser.add_argument("-o", "--output", type=Path, default=Path("build/model"), help="the output directory")
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    skeleton_path = arguments.output / DEFAULT_SKELETON_PATH.name
    with show_progress_bars() as progress:
        if not arguments.keep_detector:
            build_vad(arguments.data, output_path=arguments.output / VAD_MODEL_PATH.name, progress=progress)
        report = build_model(arguments.data, output_path=skeleton_path, progress=progress)
    onnx.save(insert_encoder_weights(onnx.load(skeleton_path)), arguments.output / "model.onnx")
    write_json(build_json_record(report), arguments.output / "scores.json")
    print(format_report(report), end="")
