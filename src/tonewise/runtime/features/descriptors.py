"""Low-level descriptors for the graph networks, following their papers' openSMILE configuration."""

from dataclasses import dataclass
from functools import cache
from typing import ClassVar

import numpy as np

from tonewise.runtime.audio.waveform import SAMPLE_RATE, Samples
from tonewise.runtime.features.mel import build_dct_matrix, build_triangular_filterbank
from tonewise.runtime.features.pitch import PitchFeature
from tonewise.runtime.features.stft import (
    compute_deltas,
    compute_mean_square,
    compute_power_spectrum,
    frame_signal,
    map_blocks,
    matmul_single_threaded,
    smooth_frames,
)
from tonewise.runtime.types import Floats

FRAME_SAMPLES, FFT_SIZE = 400, 512
MEL_BAND_COUNT, MFCC_COUNT = 26, 13
CEPSTRAL_LIFTER = 22
PRE_EMPHASIS = 0.97
STATIC_COLUMNS = (*(f"mfcc_{index}" for index in range(MFCC_COUNT)), "zcr", "log_energy", "voicing", "f0_hz")


@dataclass(frozen=True, kw_only=True)
class Descriptors(PitchFeature):
    """17 smoothed descriptors of each 25 ms frame, followed by their deltas: shape (frames, 34)."""

    name: ClassVar[str] = "descriptors"

    max_f0_hz: float = 500

    @property
    def columns(self) -> tuple[str, ...]:
        return (*STATIC_COLUMNS, *(f"delta_{column}" for column in STATIC_COLUMNS))

    def _compute_features(self, samples: Samples) -> Floats:
        pitch = self.track_pitch(samples)
        values = map_blocks(
            _compute_frame_descriptors, frame_signal(samples, FRAME_SAMPLES, self.hop_samples)
        )
        values = smooth_frames(np.column_stack([values, pitch.voicing, pitch.f0_hz]))
        return np.hstack([values, compute_deltas(values)])


def _compute_frame_descriptors(frames: Floats) -> Floats:
    """Compute HTK's MFCC, the zero-crossing rate and the log energy."""
    emphasized = frames - PRE_EMPHASIS * np.hstack([frames[:, :1], frames[:, :-1]])
    window, filterbank, dct_matrix = _get_htk_matrices()
    band_power = matmul_single_threaded(compute_power_spectrum(emphasized, window, FFT_SIZE), filterbank)
    mfcc = matmul_single_threaded(np.log(np.maximum(band_power, 1)), dct_matrix)
    zero_crossings = np.abs(np.diff(np.sign(frames))).sum(axis=1) / 2
    log_energy = np.log(np.maximum(compute_mean_square(frames), 1e-10))
    return np.column_stack([mfcc, zero_crossings / FRAME_SAMPLES, log_energy])


@cache
def _get_htk_matrices() -> tuple[Floats, ...]:
    """Return HTK's window (scaled to 16-bit sample values), Mel filterbank and liftered DCT."""
    frequencies_mel = np.log1p(np.fft.rfftfreq(FFT_SIZE, 1 / SAMPLE_RATE) / 700)
    edges_mel = np.linspace(0, frequencies_mel[-1], MEL_BAND_COUNT + 2)
    lifter = 1 + CEPSTRAL_LIFTER / 2 * np.sin(np.pi * np.arange(MFCC_COUNT) / CEPSTRAL_LIFTER)
    matrices = (
        32767 * np.hamming(FRAME_SAMPLES),
        build_triangular_filterbank(frequencies_mel, edges_mel),
        build_dct_matrix(MEL_BAND_COUNT, MFCC_COUNT) * lifter,
    )
    return tuple(matrix.astype(np.float32) for matrix in matrices)
