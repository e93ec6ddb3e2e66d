"""The model card's measurements, taken through the public runtime on seeded, model-independent audio."""

from tonewise.experiments.pretrained.scoring.evaluator import ModelCardEvaluator
from tonewise.experiments.pretrained.scoring.metrics import FOUR_CLASSES, compute_ua
from tonewise.experiments.pretrained.scoring.report import HELD_OUT_PREFIX, compute_summary_scores

__all__ = ["FOUR_CLASSES", "HELD_OUT_PREFIX", "ModelCardEvaluator", "compute_summary_scores", "compute_ua"]
