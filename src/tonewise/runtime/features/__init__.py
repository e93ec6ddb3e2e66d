"""Acoustic features that a model takes as input. Training and inference share this code."""

from tonewise.runtime.features.base import Feature, Waveform
from tonewise.runtime.features.cqt import Cqt
from tonewise.runtime.features.descriptors import Descriptors
from tonewise.runtime.features.mel import Mel, Mfcc, build_mel_filterbank
from tonewise.runtime.features.prosody import Prosody

__all__ = [
    "FEATURES",
    "Cqt",
    "Descriptors",
    "Feature",
    "Mel",
    "Mfcc",
    "Prosody",
    "Waveform",
    "build_mel_filterbank",
]

FEATURES: dict[str, type[Feature]] = {
    feature_class.name: feature_class for feature_class in (Waveform, Mfcc, Descriptors, Mel, Cqt, Prosody)
}
