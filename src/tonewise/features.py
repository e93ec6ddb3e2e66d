"""Acoustic feature extraction: `extract("clip.wav", "mfcc").values`."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tonewise.runtime.audio.recording import AudioSource, Recording, read_audio
from tonewise.runtime.audio.waveform import SAMPLE_RATE
from tonewise.runtime.errors import InputError, UsageError
from tonewise.runtime.features import FEATURES, Feature

__all__ = ["FEATURES", "Feature", "Table", "configure", "extract"]

MAX_DURATION_HOURS = 4  # The complete waveform is held in memory.


@dataclass(frozen=True)
class Table:
    """The result of `extract`.

    Attributes:
        feature: The configured feature that computed `values`.
        values: Shape (frames, columns), except for `prosody` (columns,) and `waveform` (samples,).
    """

    feature: Feature
    values: NDArray[np.float32]

    @property
    def columns(self) -> tuple[str, ...]:
        """The name of each value in a frame."""
        return self.feature.columns

    @property
    def times_s(self) -> NDArray[np.float64] | None:
        """The center of each frame in seconds, or None for an utterance-level feature."""
        if not self.feature.is_sequence:
            return None
        return np.arange(len(self.values)) * self.feature.hop_samples / SAMPLE_RATE


def configure(name: str, /, **settings: Any) -> Feature:
    """Create a feature extractor by name.

    Args:
        name: A key of `FEATURES`.
        **settings: Fields of that feature's class. `normalise` defaults to False, unlike for a model's input.

    Raises:
        UsageError: `name` or a setting is invalid.
    """
    if name not in FEATURES:
        raise UsageError(f"unknown feature {name!r}; choose from {', '.join(FEATURES)}")
    valid_keys = [field.name for field in fields(FEATURES[name])]
    for key in settings:
        if key not in valid_keys:
            raise UsageError(f"{name}: unknown setting {key!r}; choose from {', '.join(valid_keys)}")
    return FEATURES[name](**{"normalise": False} | settings)


def extract(
    audio: AudioSource, feature: str | Feature, *, sample_rate: int | None = None, **settings: Any
) -> Table:
    """Compute a feature of a recording, after downmixing it and resampling it to 16 kHz.

    Args:
        audio: A path, encoded bytes, a binary file object, or an array of shape (samples,),
            (channels, samples) or (samples, channels). At most 4 hours long.
        feature: A key of `FEATURES`, or a configured `Feature`.
        sample_rate: In Hz. Required for an array. For a headerless file, it overrides the suffix's default.
        **settings: Passed to `configure`. Allowed only if `feature` is a name.

    Raises:
        InputError: The audio cannot be decoded, or is too long.
        UsageError: An argument or setting is invalid.
    """
    if not isinstance(feature, Feature):
        feature = configure(feature, **settings)
    elif settings:
        raise UsageError(
            f"settings require feature to be a name, got a configured {type(feature).__name__} "
            f"and {', '.join(settings)}"
        )
    max_duration_s = MAX_DURATION_HOURS * 3600
    samples = read_audio(audio, sample_rate=sample_rate, end=max_duration_s + 1)
    try:
        if len(samples) > max_duration_s * SAMPLE_RATE:
            raise InputError(
                f"longer than the limit of {MAX_DURATION_HOURS} hours; split it into shorter files"
            )
        return Table(feature, feature(samples))
    except InputError as error:
        raise Recording(audio, sample_rate=sample_rate).make_error(error) from error
