"""Building a packaged emotion model: features, heads, calibration, speaker normalizer, scores."""

import tempfile
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import onnx
from torch import Tensor

from tonewise.evaluation.scoring import predict_utterances
from tonewise.experiments.pretrained import cross_corpus, heads
from tonewise.experiments.pretrained.affect import compute_affect_target
from tonewise.experiments.pretrained.config import DEFAULT_CONFIG, BuildConfig
from tonewise.experiments.pretrained.network import PackagedNetwork
from tonewise.experiments.pretrained.scoring import (
    FOUR_CLASSES,
    HELD_OUT_PREFIX,
    ModelCardEvaluator,
    compute_summary_scores,
    compute_ua,
)
from tonewise.experiments.pretrained.scoring.report import Report, compute_report
from tonewise.experiments.pretrained.training_set import TrainingSet
from tonewise.runtime.inference.recognizer import Recognizer
from tonewise.runtime.models.card import FORMAT_VERSION, ModelCard, Score
from tonewise.runtime.utils.files import write_atomically
from tonewise.runtime.utils.progress import ProgressCallback, ignore_progress
from tonewise.training.calibration import Calibration, choose_threshold
from tonewise.training.export.model import export_model, strip_encoder_weights
from tonewise.training.front_end import FrontEnd
from tonewise.training.trainer import describe_training_data

MAX_HELD_OUT_CLIP_COUNT = 300  # Per corpus, for its leave-one-corpus-out score.


@dataclass(frozen=True)
class FittedModel:
    front_end: FrontEnd
    projection: heads.Projection
    heads_by_held_out: dict[str | None, tuple[Tensor, Tensor]]  # The classifier and the contrast head.
    affect_head: Tensor
    calibration: Calibration
    card: ModelCard

    def export_graph(self, held_out: str | None = None) -> onnx.ModelProto:
        """Export the final model, or the one whose heads lack the corpus `held_out`."""
        network = PackagedNetwork(self.projection, *self.heads_by_held_out[held_out], self.affect_head)
        return export_model(network, self.front_end, self.card, self.calibration)


def build_model(
    data_directory: Path,
    config: BuildConfig = DEFAULT_CONFIG,
    *,
    output_path: Path,
    progress: ProgressCallback = ignore_progress,
) -> Report:
    """Train and score the emotion model, write its skeleton to `output_path`, and return all its scores.

    A skeleton is the ONNX model without the pretrained encoder's weights.
    """
    front_end = FrontEnd([config.encoder], config.min_window_s)
    data = TrainingSet.load(data_directory, config, front_end, progress)
    model = fit_model(data, front_end)
    with tempfile.TemporaryDirectory() as temporary_directory:
        model_path = Path(temporary_directory, "model.onnx")
        held_out_scores = list(_score_held_out_corpora(data, model, model_path, progress))
        model = replace(model, card=replace(model.card, scores=held_out_scores))
        onnx.save(model.export_graph(), model_path)
        evaluator = ModelCardEvaluator(model_path, data_directory, progress)
        report = compute_report(evaluator)
        scores = compute_summary_scores(evaluator) + held_out_scores
    graph = replace(model, card=replace(model.card, scores=scores)).export_graph()
    with write_atomically(output_path) as temporary_path:
        temporary_path.write_bytes(strip_encoder_weights(graph, config.encoder.size).SerializeToString())
    return report


def fit_model(data: TrainingSet, front_end: FrontEnd) -> FittedModel:
    config, projection = data.config, heads.Projection.fit(data)
    components, held_out = projection.compute_components(data.statistics), [None, *config.corpora]
    classifiers = heads.fit_classifiers(data, components, held_out)
    contrast_heads = heads.fit_contrast_heads(data, components, held_out)
    heads_by_held_out = dict(zip(held_out, zip(classifiers, contrast_heads, strict=True), strict=True))
    outputs = list(cross_corpus.compute_held_out_outputs(data, components, heads_by_held_out))
    calibration = cross_corpus.fit_cross_corpus_calibration(data, outputs)
    training_data = describe_training_data([clip for clip in data.clips if clip.corpus in config.corpora])
    card = ModelCard(
        name=config.name,
        recipe="packaged",
        labels=list(config.labels),
        threshold=choose_threshold(cross_corpus.pool_clean_logits(outputs), calibration),
        min_window_s=config.min_window_s,
        max_window_s=config.max_window_s,
        inputs={name: asdict(feature) for name, feature in front_end.features.items()},
        normalizer=cross_corpus.fit_cross_corpus_normalizer(data, outputs, calibration),
        format_version=FORMAT_VERSION,
        licence=config.licence,
        notes=list(config.notes),
        settings=config.to_settings(),
        training_data=[
            replace(
                dataset,
                credit=config.corpora[dataset.name].credit,
                licence=config.corpora[dataset.name].licence,
            )
            for dataset in training_data
        ],
    )
    affect_targets = np.stack([compute_affect_target(clip) for clip in data.clips])
    affect_head = heads.fit_affect_head(data, components, affect_targets)
    return FittedModel(front_end, projection, heads_by_held_out, affect_head, calibration, card)


def _score_held_out_corpora(
    data: TrainingSet, model: FittedModel, temporary_path: Path, progress: ProgressCallback
) -> Iterator[Score]:
    for name in data.config.corpora:
        clips = [clip for clip in data.clips if clip.corpus == name and clip.emotion in FOUR_CLASSES]
        if len(labels := sorted({clip.emotion for clip in clips})) < len(FOUR_CLASSES) - 1:
            continue
        indices = np.random.default_rng(0).permutation(len(clips))[:MAX_HELD_OUT_CLIP_COUNT]
        onnx.save(model.export_graph(name), temporary_path)
        recognizer = Recognizer(temporary_path, threads=1, labels=labels)
        predictions, _ = predict_utterances(
            recognizer, [clips[index] for index in indices], progress=progress
        )
        protocol = f"{len(indices)} clips alone; heads trained without it; UA among {', '.join(labels)}"
        yield Score(f"{HELD_OUT_PREFIX}{name}", compute_ua(predictions), protocol)
