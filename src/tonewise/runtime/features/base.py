"""Base classes of all features: settings that a model card stores, and waveform preprocessing."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from tonewise.runtime.audio.waveform import MAX_PEAK, SAMPLE_RATE, Samples
from tonewise.runtime.errors import InputError, UsageError
from tonewise.runtime.features.denoise import subtract_noise, trim_silence
from tonewise.runtime.types import Floats

TARGET_RMS = 0.1


@dataclass(frozen=True, kw_only=True)
class Feature(ABC):
    """A configured feature extractor. Saved models depend on its output, which must never change.

    Attributes:
        denoise: Apply spectral subtraction first.
        trim: Remove silence, including pauses, after denoising.
        normalise: Scale the waveform to an RMS of 0.1, so that gain does not affect the output.
    """

    name: ClassVar[str]  # Also the name of the ONNX graph's input.
    is_sequence: ClassVar[bool] = True  # Whether axis 0 is time.

    denoise: bool = False
    trim: bool = False
    normalise: bool = True

    def __post_init__(self) -> None:
        for setting in ("denoise", "trim", "normalise"):
            if not isinstance(value := getattr(self, setting), bool):
                raise UsageError(f"{setting} must be True or False, got {value!r}")

    @property
    @abstractmethod
    def columns(self) -> tuple[str, ...]:
        """The name of each value in a frame."""

    @property
    @abstractmethod
    def hop_samples(self) -> int:
        """The distance between consecutive frames."""

    def __call__(self, samples: Samples) -> NDArray[np.float32]:
        """Compute the feature of a 16 kHz mono waveform of shape (samples,).

        The result has shape (frames, columns), except for `Prosody` (columns,) and `Waveform` (samples,).
        """
        samples = np.asarray(samples, np.float32) if len(samples) else np.zeros(1, np.float32)
        if self.normalise:
            samples = _normalize_rms(samples)
        elif (peak := max(samples.max(), -samples.min())) > MAX_PEAK:
            raise InputError(
                f"samples must not exceed {MAX_PEAK:g} in magnitude, got peak={peak:g}; set normalise=True"
            )
        if self.denoise:
            samples = subtract_noise(samples)
        if self.trim:
            samples = trim_silence(samples)
        if self.normalise and (self.denoise or self.trim):
            samples = _normalize_rms(samples)
        return np.ascontiguousarray(self._compute_features(samples), np.float32)

    @abstractmethod
    def _compute_features(self, samples: Samples) -> Floats: ...

    def _validate_range(self, setting: str, minimum: float, maximum: float, *, integer: bool = False) -> None:
        value = getattr(self, setting)
        has_valid_type = isinstance(value, int if integer else int | float) and not isinstance(value, bool)
        if not (has_valid_type and minimum <= value <= maximum):
            expected_type = "an integer" if integer else "a number"
            raise UsageError(
                f"{self.name}: {setting} must be {expected_type} from {minimum:g} to {maximum:g}, "
                f"got {value!r}"
            )


def _normalize_rms(samples: Samples) -> Samples:
    rms = np.sqrt(np.einsum("i,i", samples, samples, dtype=np.float64) / len(samples))
    return samples * np.float32(TARGET_RMS / max(rms, 1e-20))


@dataclass(frozen=True, kw_only=True)
class Waveform(Feature):
    """The preprocessed waveform, with shape (samples,)."""

    name: ClassVar[str] = "waveform"

    @property
    def columns(self) -> tuple[str, ...]:
        return ("amplitude",)

    @property
    def hop_samples(self) -> int:
        return 1

    def _compute_features(self, samples: Samples) -> Floats:
        return samples


@dataclass(frozen=True, kw_only=True)
class FrameFeature(Feature):
    """A feature that is computed from frames `hop_s` seconds apart."""

    hop_s: float = 0.010

    def __post_init__(self) -> None:
        super().__post_init__()
        self._validate_range("hop_s", 0.002, 0.1)

    @property
    def hop_samples(self) -> int:
        return round(self.hop_s * SAMPLE_RATE)
