"""Utterance-level functionals of intonation, rhythm and voice quality."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from tonewise.runtime.audio.waveform import SAMPLE_RATE, Samples
from tonewise.runtime.features.formants import estimate_formants
from tonewise.runtime.features.pitch import PitchFeature
from tonewise.runtime.features.stft import compute_deltas
from tonewise.runtime.features.voice_quality import compute_jitter_and_shimmer
from tonewise.runtime.types import Floats

CONTOUR_NAMES = ("f0", "f1", "f2", "f3")
SERIES_NAMES = (
    *CONTOUR_NAMES,
    *(f"delta_{contour}" for contour in CONTOUR_NAMES),
    *("voiced_s", "unvoiced_s", "run_slope", "run_error", "run_gradient", "jitter", "shimmer"),
)
STATISTIC_NAMES = ("mean", "min", "max", "std", "range", "iqr")
COLUMNS = (
    *(f"{series}_{statistic}" for series in SERIES_NAMES for statistic in STATISTIC_NAMES),
    *(f"{contour}_{parameter}" for parameter in ("slope", "intercept") for contour in CONTOUR_NAMES),
    "voiced_share",
)


@dataclass(frozen=True, kw_only=True)
class Prosody(PitchFeature):
    """Functionals with shape (99,), computed from the first voiced frame to the last."""

    name: ClassVar[str] = "prosody"
    is_sequence: ClassVar[bool] = False

    @property
    def columns(self) -> tuple[str, ...]:
        return COLUMNS

    def _compute_features(self, samples: Samples) -> Floats:
        pitch, hop_s = self.track_pitch(samples), self.hop_samples / SAMPLE_RATE
        runs, voiced_indices = pitch.find_voiced_runs(), np.flatnonzero(pitch.f0_hz)
        if not runs:
            return np.zeros(len(COLUMNS), np.float32)
        formants_hz = estimate_formants(samples, self.hop_samples, voiced_indices)
        contours = np.column_stack([pitch.f0_hz[voiced_indices], formants_hz])
        run_lengths = np.array([run.stop - run.start for run in runs])
        run_contours = np.split(contours, np.cumsum(run_lengths)[:-1])
        run_trends = [_compute_f0_trend(run[:, 0], hop_s) for run in run_contours if len(run) > 2]
        gap_lengths = np.diff(voiced_indices) - 1
        all_series = [
            *contours.T,
            *np.concatenate([compute_deltas(run) for run in run_contours]).T / hop_s,
            run_lengths * hop_s,
            gap_lengths[gap_lengths > 0] * hop_s,
            *np.array(run_trends).reshape(-1, 3).T,
            *compute_jitter_and_shimmer(samples, pitch, self.hop_samples),
        ]
        slopes, intercepts = _fit_line((voiced_indices - voiced_indices[0]) * hop_s, contours)
        voiced_fraction = len(voiced_indices) / (voiced_indices[-1] - voiced_indices[0] + 1)
        statistics = [value for series in all_series for value in _compute_statistics(series)]
        return np.array([*statistics, *slopes, *intercepts, voiced_fraction], np.float32)


def _fit_line(times_s: NDArray[Any], values: Floats) -> tuple[Any, Any]:
    """Return the least-squares slope and intercept of each column."""
    centered_times_s = times_s - times_s.mean()
    slope = (values.T * centered_times_s).sum(axis=-1) / (np.square(centered_times_s).sum() or 1)
    return slope, values.mean(axis=0, dtype=np.float64) - slope * times_s.mean()


def _compute_f0_trend(f0_hz: Floats, hop_s: float) -> tuple[float, float, float]:
    """Return a voiced run's regression slope, RMS residual, and slope between its endpoints."""
    times_s = np.arange(len(f0_hz)) * hop_s
    slope, intercept = _fit_line(times_s, f0_hz)
    rms_residual = np.sqrt(np.square(f0_hz - slope * times_s - intercept).mean())
    return slope, rms_residual, (f0_hz[-1] - f0_hz[0]) / times_s[-1]


def _compute_statistics(series: NDArray[Any]) -> tuple[float, ...]:
    if not len(series):
        return (0,) * len(STATISTIC_NAMES)
    values = np.sort(series).astype(np.float64)
    ranks = np.arange(len(values))
    quantile_ranks = np.array([0, 0.25, 0.75, 1]) * ranks[-1]
    minimum, lower_quartile, upper_quartile, maximum = np.interp(quantile_ranks, ranks, values)
    return values.mean(), minimum, maximum, values.std(), maximum - minimum, upper_quartile - lower_quartile
