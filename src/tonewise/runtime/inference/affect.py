"""Arousal and valence for a model that has class probabilities only."""

from collections.abc import Sequence

import numpy as np

from tonewise.runtime.types import Floats

# Each class's conventional position in the circumplex model of affect, as (arousal, valence).
CLASS_COORDINATES = {
    "angry": (0.8, -0.7),
    "disgusted": (0.2, -0.6),
    "fearful": (0.6, -0.6),
    "happy": (0.6, 0.8),
    "neutral": (-0.1, 0.0),
    "sad": (-0.6, -0.6),
    "surprised": (0.7, 0.3),
}


def estimate_affect(probabilities: Floats, labels: Sequence[str]) -> Floats:
    """Return the expected (arousal, valence), or an empty array if any label has no coordinates."""
    if not CLASS_COORDINATES.keys() >= set(labels):
        return np.zeros(0)
    return np.asarray(probabilities @ np.array([CLASS_COORDINATES[label] for label in labels]))
