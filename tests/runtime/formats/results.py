"""Synthetic spans and analyses, for tests of the stages after inference."""

from tonewise.runtime.inference.analysis import Analysis
from tonewise.runtime.types import Span

LABELS = ["angry", "neutral", "sad"]


def make_span(start, end, emotion="angry", confidence=0.8, *, file="call.wav", **fields):
    other_probability = round((1 - confidence) / 2, 4)
    probabilities = {emotion: confidence} | {label: other_probability for label in LABELS if label != emotion}
    return Span(start, end, emotion, confidence, confidence < 0.5, probabilities, file, **fields)


def make_analysis(*spans, name="call", duration_s=10.0, **fields):
    return Analysis(f"{name}.wav", name, iter(spans), duration_s, **fields)
