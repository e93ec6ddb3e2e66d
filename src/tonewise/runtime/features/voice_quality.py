"""Jitter and shimmer between consecutive glottal cycles, as Praat defines them."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from tonewise.runtime.audio.waveform import SAMPLE_RATE, Samples
from tonewise.runtime.features.pitch import PitchTrack, interpolate_peak
from tonewise.runtime.features.stft import EPSILON, map_blocks
from tonewise.runtime.types import Floats

MIN_CORRELATION = 0.3
# A larger ratio between consecutive cycles indicates a missed pulse or a change of phone.
MAX_PERIOD_RATIO, MAX_AMPLITUDE_RATIO = 1.3, 1.6
PAD_SAMPLES = SAMPLE_RATE // 10  # Exceeds half a hop plus two periods.


def compute_jitter_and_shimmer(
    samples: Samples, pitch: PitchTrack, hop_samples: int
) -> tuple[Floats, Floats]:
    """Return the absolute cycle-to-cycle differences in period and in amplitude, divided by their means."""
    padded = np.pad(samples, (PAD_SAMPLES + hop_samples // 2, PAD_SAMPLES + hop_samples))
    separator = np.full(3, np.nan)  # Prevents differences across voiced runs.
    pulse_groups: list[Floats] = [separator]
    for run in pitch.find_voiced_runs():
        offset = run.start * hop_samples
        run_samples = padded[offset : run.stop * hop_samples + 2 * PAD_SAMPLES]
        pulse_groups += [
            offset + _find_pulses(run_samples, SAMPLE_RATE / pitch.f0_hz[run], hop_samples),
            separator,
        ]
    pulses = np.concatenate(pulse_groups)
    periods = np.diff(pulses)
    is_regular = _select_similar_pairs(periods, MAX_PERIOD_RATIO)
    if not is_regular.any():
        return np.zeros(0), np.zeros(0)
    jitter = np.abs(np.diff(periods))[is_regular] / np.nanmean(periods)

    amplitudes = np.full(len(is_regular), np.nan)
    cycles = np.column_stack([pulses[1:-1], periods[:-1], periods[1:]])[is_regular]
    amplitudes[is_regular] = map_blocks(lambda block: _compute_pulse_amplitudes(padded, block), cycles)
    has_similar_amplitude = _select_similar_pairs(amplitudes, MAX_AMPLITUDE_RATIO)
    shimmer = np.abs(np.diff(amplitudes))[has_similar_amplitude] / np.nanmean(amplitudes)
    return jitter, shimmer


def _select_similar_pairs(values: Floats, max_ratio: float) -> NDArray[np.bool_]:
    return (values[1:] < max_ratio * values[:-1]) & (values[:-1] < max_ratio * values[1:])


def _find_pulses(samples: Samples, periods: Floats, hop_samples: int) -> Floats:
    """Locate one pulse per cycle by cross-correlation, in both directions from the central cycle's peak.

    `samples` is one voiced run: a hop for each element of `periods`, plus `PAD_SAMPLES` on both sides.
    """
    expected_periods = periods.tolist()
    cumulative_energy = np.concatenate([[0], np.cumsum(np.square(samples, dtype=np.float64))])

    def track_pulses(position: float, direction: int) -> Iterator[float]:
        while 0 <= (frame_index := int((position - PAD_SAMPLES) // hop_samples)) < len(expected_periods):
            period = expected_periods[frame_index]
            width, lag_count = round(period), int(0.45 * period) + 3
            cycle_start = round(position) - width // 2
            search_start = cycle_start + int(0.8 * period if direction > 0 else -1.25 * period) - 1
            search_end = search_start + lag_count
            correlation = np.correlate(
                samples[search_start : search_end + width - 1], samples[cycle_start : cycle_start + width]
            )
            search_energy = (
                cumulative_energy[search_start + width : search_end + width]
                - cumulative_energy[search_start:search_end]
            )
            correlation = correlation / np.sqrt(search_energy + EPSILON)
            best_lag = int(correlation[1:-1].argmax())
            left, peak, right = correlation[best_lag : best_lag + 3].tolist()
            cycle_norm = (cumulative_energy[cycle_start + width] - cumulative_energy[cycle_start]) ** 0.5
            if left <= peak >= right and peak > MIN_CORRELATION * cycle_norm:
                position += search_start + best_lag + 1 + interpolate_peak(left, peak, right) - cycle_start
                yield position
            else:
                position += direction * period
                yield np.nan

    central_period = round(expected_periods[len(expected_periods) // 2])
    central_start = (len(samples) - central_period) // 2
    anchor = central_start + int(np.abs(samples[central_start : central_start + central_period]).argmax())
    pulses = np.array([*reversed([*track_pulses(anchor, -1)]), anchor, *track_pulses(anchor, 1)])
    return pulses[1:-1]  # The first and last pulses are outside the voiced frames.


def _compute_pulse_amplitudes(samples: Samples, cycles: Floats) -> Floats:
    """Compute the RMS in a Hann window that extends 20% of a period to each side of the pulse."""
    positions, previous_periods, next_periods = cycles.T[..., None]
    radius = int(0.2 * cycles[:, 1:].max()) + 1
    indices = positions.round().astype(int) + np.arange(-radius, radius + 1)
    half_widths = 0.2 * np.where(indices < positions, previous_periods, next_periods)
    phase = ((indices - positions) / half_widths).astype(np.float32)
    window = 1 + np.cos(np.pi * phase.clip(-1, 1))
    mean_square = np.square(samples[indices] * window).sum(axis=1) / np.square(window).sum(axis=1)
    return np.asarray(np.sqrt(mean_square) + EPSILON)
