"""Reference implementations of the features, for the tests and the benchmark."""

from functools import cache
from pathlib import Path

import librosa
import numpy as np
import opensmile
import parselmouth
from parselmouth.praat import call

SAMPLE_RATE = 16000


def compute_mel(samples):
    return librosa.power_to_db(
        librosa.feature.melspectrogram(y=samples, sr=SAMPLE_RATE, n_fft=512, hop_length=256)
    ).T


def compute_mfcc(samples):
    return librosa.feature.mfcc(
        y=samples, sr=SAMPLE_RATE, n_mfcc=40, n_mels=64, n_fft=512, win_length=400, hop_length=160
    ).T


def compute_cqt(samples, **settings):
    settings = {"hop_length": 256, "fmin": 32.70} | settings
    return librosa.amplitude_to_db(np.abs(librosa.cqt(samples, sr=SAMPLE_RATE, **settings))).T


@cache
def _get_opensmile_extractor():
    return opensmile.Smile(str(Path(__file__).with_name("descriptors.conf")), "lld")


def compute_descriptors(samples):
    # openSMILE's frames are not centered, and its coefficient 0 comes last.
    values = _get_opensmile_extractor()(np.pad(samples, 200), SAMPLE_RATE)[0].T
    order = np.array([12, *range(12), 13, 14, 15, 16])
    return values[:, [*order, *order + 17]]


class PraatAnalysis:
    """Praat's F0 and formant tracks, jitter and shimmer for one clip."""

    def __init__(self, samples):
        praat_sound = parselmouth.Sound(samples.astype(np.float64), SAMPLE_RATE)
        pitch = praat_sound.to_pitch_ac(time_step=0.01, pitch_floor=75, pitch_ceiling=600)
        self.times_s, self.f0_hz = pitch.xs(), pitch.selected_array["frequency"]
        self.formants = praat_sound.to_formant_burg(time_step=0.01)
        pulses = call([praat_sound, pitch], "To PointProcess (cc)")
        self.jitter = call(pulses, "Get jitter (local)", 0, 0, 0.0001, 0.02, 1.3)
        self.shimmer = call([praat_sound, pulses], "Get shimmer (local)", 0, 0, 0.0001, 0.02, 1.3, 1.6)

    def get_formants(self, times_s):
        return np.array(
            [[self.formants.get_value_at_time(number, time_s) for number in (1, 2, 3)] for time_s in times_s]
        )
