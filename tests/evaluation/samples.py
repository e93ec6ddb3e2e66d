"""Factories for small synthetic corpora and runs."""

from pathlib import Path

import numpy as np

from tonewise.corpora import Utterance
from tonewise.evaluation.prediction import Prediction
from tonewise.evaluation.run import Run

LABELS = ["angry", "happy", "sad"]


def make_utterances(speaker_count=6, take_count=2, corpus="c"):
    return [
        Utterance(
            Path(f"{corpus}/{speaker}-{emotion}-{take}.wav"),
            emotion,
            f"{speaker:02}",
            corpus,
            sex="fm"[speaker % 2],
        )
        for speaker in range(speaker_count)
        for emotion in LABELS
        for take in range(take_count)
    ]


def make_prediction(truth, predicted, confidence=0.8, labels=LABELS, **fields):
    """`predicted=None` means that the VAD found no speech."""
    probabilities = {}
    if predicted:
        probabilities = dict.fromkeys(labels, (1 - confidence) / (len(labels) - 1)) | {predicted: confidence}
    return Prediction(**{"file": "clip.wav", **fields}, truth=truth, probabilities=probabilities)


def make_run(
    accuracy=0.7,
    *,
    draw=0,
    speaker_count=8,
    take_count=4,
    labels=LABELS,
    root="corpus",
    fold_count=2,
    **fields,
):
    """`draw` seeds the simulated predictions. `fields` override those of the `Run`."""
    rng = np.random.default_rng(draw)
    predictions = [
        make_prediction(
            truth,
            truth if rng.random() < accuracy else labels[class_index - 1],
            rng.uniform(0.6, 1),
            labels,
            file=f"{root}/{speaker}/{class_index}-{take}.wav",
            fold=str(speaker % fold_count + 1),
            speaker=f"{speaker:02}",
            sex="fm"[speaker % 2],
        )
        for speaker in range(speaker_count)
        for class_index, truth in enumerate(labels)
        for take in range(take_count)
    ]
    defaults = {"corpus": "c", "recipe": "default", "seed": 0, "protocol": "2 folds by speaker"}
    return Run(
        **{**defaults, "speaker_independent": True, "labels": labels, "predictions": predictions, **fields}
    )
