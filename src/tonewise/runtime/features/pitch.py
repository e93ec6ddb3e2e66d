"""F0 tracking by Boersma's autocorrelation method (1993), with Praat's defaults."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from tonewise.runtime.audio.waveform import SAMPLE_RATE, Samples
from tonewise.runtime.features.base import FrameFeature
from tonewise.runtime.features.stft import (
    EPSILON,
    build_hann_window,
    compute_power_spectrum,
    frame_signal,
    map_blocks,
    split_into_blocks,
)
from tonewise.runtime.types import Floats

MAX_VOICED_CANDIDATES = 6
SILENCE_THRESHOLD = 0.03  # A fraction of the peak amplitude.
VOICING_THRESHOLD = 0.45  # A normalized autocorrelation.
OCTAVE_COST = 0.01
OCTAVE_JUMP_COST, VOICED_UNVOICED_COST = 0.35, 0.14  # Per 10 ms hop.
LAG_OVERSAMPLING = 2  # With integer lags, parabolic interpolation would underestimate a sharp peak.


class PitchTrack(NamedTuple):
    f0_hz: Floats  # 0 in unvoiced frames.
    voicing: Floats  # The maximum autocorrelation in the F0 range, from 0 to 1.

    def find_voiced_runs(self) -> list[slice]:
        boundaries = np.flatnonzero(np.diff(self.f0_hz > 0, prepend=False, append=False)).tolist()
        return [slice(start, stop) for start, stop in pairwise(boundaries)][::2]


@dataclass(frozen=True, kw_only=True)
class PitchFeature(FrameFeature):
    """A feature that tracks F0 between `min_f0_hz` and `max_f0_hz`."""

    min_f0_hz: float = 75
    max_f0_hz: float = 600

    def __post_init__(self) -> None:
        super().__post_init__()
        self._validate_range("min_f0_hz", 40, 400)
        self._validate_range("max_f0_hz", 1.5 * self.min_f0_hz, 1500)

    def track_pitch(self, samples: Samples) -> PitchTrack:
        centered = samples - samples.mean()
        peak = float(np.abs(centered).max()) + EPSILON
        frame_length = 2 * round(1.5 * SAMPLE_RATE / self.min_f0_hz)  # Three periods of the lowest F0.
        frames = frame_signal(centered / peak, frame_length, self.hop_samples)
        f0_hz, strengths = np.moveaxis(map_blocks(self._find_candidates, frames), 1, 0)
        voicing = strengths[:, 1:].max(axis=1).clip(0, 1)
        octaves = np.log2(np.maximum(f0_hz, 1) / self.max_f0_hz)
        strengths[:, 1:] += OCTAVE_COST * octaves[:, 1:]
        path = _find_viterbi_path(octaves, strengths, 0.01 * SAMPLE_RATE / self.hop_samples)
        return PitchTrack(f0_hz[np.arange(len(path)), path], voicing)

    def _find_candidates(self, frames: Floats) -> Floats:
        """Return (F0, strength) pairs with shape (frames, 2, candidates). Candidate 0 is unvoiced."""
        frame_length = frames.shape[1]
        window = build_hann_window(frame_length)
        frames = frames - frames[:, frame_length // 6 : -frame_length // 6].mean(axis=1, keepdims=True)
        center = slice(frame_length // 3, -frame_length // 3)
        local_peaks = np.abs(frames[:, center] * window[center]).max(axis=1)
        candidates = np.zeros((len(frames), 2, 1 + MAX_VOICED_CANDIDATES), np.float32)
        silence_bonus = np.maximum(0, 2 - local_peaks * (1 + VOICING_THRESHOLD) / SILENCE_THRESHOLD)
        candidates[:, 1, 0] = VOICING_THRESHOLD + silence_bonus
        candidates[:, 1, 1:] = -10

        # Dividing by the window's autocorrelation, in the last row, compensates for its taper.
        autocorrelation = _compute_autocorrelation(np.concatenate([frames, np.ones_like(frames[:1])]), window)
        min_lag = int(LAG_OVERSAMPLING * SAMPLE_RATE / self.max_f0_hz)
        autocorrelation = (autocorrelation[:-1] / autocorrelation[-1])[:, min_lag - 1 :]
        interior = autocorrelation[:, 1:-1]
        is_peak = (interior > autocorrelation[:, :-2]) & (interior >= autocorrelation[:, 2:])
        peak_indices = np.flatnonzero(is_peak & (interior > VOICING_THRESHOLD / 4))
        frame_indices, lags = np.divmod(peak_indices, interior.shape[1])
        left, peak, right = (autocorrelation[frame_indices, lags + step] for step in range(3))
        lag_offsets = interpolate_peak(left, peak, right)
        f0_hz = LAG_OVERSAMPLING * SAMPLE_RATE / (min_lag + lags + lag_offsets)
        strengths = peak + lag_offsets * (right - left) / 4
        strengths = np.minimum(strengths, 1 / strengths)  # Values above 1 come from amplitude changes.

        order = np.lexsort((-strengths - OCTAVE_COST * np.log2(f0_hz), frame_indices))
        ranks = np.arange(len(frame_indices)) - np.searchsorted(frame_indices, frame_indices)
        selected, ranks = order[ranks < MAX_VOICED_CANDIDATES], ranks[ranks < MAX_VOICED_CANDIDATES]
        candidates[frame_indices[selected], :, 1 + ranks] = np.stack(
            [f0_hz[selected], strengths[selected]], axis=1
        )
        return candidates


def interpolate_peak(left: Any, peak: Any, right: Any) -> Any:
    """Return the offset from `peak`, in samples, of the maximum of the parabola through the three values."""
    return (right - left) / (2 * ((peak - left) + (peak - right)) + EPSILON)


def _compute_autocorrelation(frames: Floats, window: Floats) -> Floats:
    """Compute the normalized, oversampled autocorrelation for lags up to a third of the frame length."""
    max_lag = len(window) // 3 + 1
    fft_size = 128 * ((len(window) + max_lag) // 128 + 1)
    power = np.zeros((len(frames), LAG_OVERSAMPLING * fft_size // 2 + 1), np.complex64)
    power[:, : fft_size // 2 + 1] = compute_power_spectrum(frames, window, fft_size)
    autocorrelation = np.fft.irfft(power)[:, : LAG_OVERSAMPLING * max_lag + 1]
    return np.asarray(autocorrelation / (autocorrelation[:, :1] + 1e-12))


def _find_viterbi_path(octaves: Floats, strengths: Floats, cost_scale: float) -> list[int]:
    """Select a candidate per frame, maximizing strength minus the costs of F0 jumps and voicing changes."""
    states = np.arange(strengths.shape[1])
    path_scores, backpointers = strengths[0], []
    for frame_indices in split_into_blocks(np.arange(1, len(strengths))):
        octave_jumps = np.abs(octaves[frame_indices, :, None] - octaves[frame_indices - 1, None, :])
        costs = OCTAVE_JUMP_COST * octave_jumps
        costs[:, 0, 1:] = costs[:, 1:, 0] = VOICED_UNVOICED_COST
        path_scores = path_scores - path_scores.max()
        for scores in (
            strengths[frame_indices, :, None] - cost_scale * costs
        ):  # Shape (state, previous state).
            scores += path_scores
            backpointers.append(previous_states := scores.argmax(1))
            path_scores = scores[states, previous_states]
    path = [int(path_scores.argmax())]
    for previous_states in reversed(backpointers):
        path.append(previous_states.item(path[-1]))
    return path[::-1]
