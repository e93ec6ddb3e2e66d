"""Arousal and valence targets, derived from classes, intensity labels and listeners' votes."""

import numpy as np
from numpy.typing import NDArray

from tonewise.corpora import Utterance
from tonewise.runtime.inference.affect import CLASS_COORDINATES

INTENSITY_FACTORS = {"LO": 0.6, "normal": 0.8, "HI": 1.2, "strong": 1.2}
VOTE_WEIGHT = 0.5  # Relative to the total; the remainder goes to the class that the actor intended.


def compute_affect_target(clip: Utterance) -> NDArray[np.float64]:
    """Return (arousal, valence), each from -1 to 1. Non-speech is at the origin."""
    target = np.array(CLASS_COORDINATES.get(clip.emotion, (0.0, 0.0)))
    # CREMA-D's file names end in the intensity.
    target *= INTENSITY_FACTORS.get(clip.extra.get("intensity") or clip.path.stem.split("_")[-1], 1)
    votes = [float(clip.extra.get(f"votes_{label}") or 0) for label in CLASS_COORDINATES]
    if sum(votes):
        target += VOTE_WEIGHT * (np.average(list(CLASS_COORDINATES.values()), 0, votes) - target)
    return target
