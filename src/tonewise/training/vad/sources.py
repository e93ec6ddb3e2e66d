"""The utterances and non-speech sounds that the VAD's mixtures are assembled from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, signal

from tonewise.runtime.audio.waveform import SAMPLE_RATE, Samples
from tonewise.runtime.vad.features import HOP_SAMPLES
from tonewise.training.augmentation import synthetic_noise, transforms
from tonewise.training.augmentation.call_channel import apply_opus_codec
from tonewise.training.augmentation.transforms import Random, choose_item, compute_rms, perturb_speed

_SPEECH_BAND_FILTER = signal.butter(2, [150, 4000], "bandpass", fs=SAMPLE_RATE, output="sos")

FrameLabels = NDArray[np.bool_]


class LabeledUtterance(NamedTuple):
    frames: Samples  # With shape (frame_count, HOP_SAMPLES) and unit RMS.
    labels: FrameLabels


def compute_speech_labels(clip: Samples) -> FrameLabels:
    """Label the frames of a clean clip whose level is above its noise floor, excluding clicks."""
    filtered = signal.sosfilt(_SPEECH_BAND_FILTER, clip)
    frames = filtered[: len(clip) // HOP_SAMPLES * HOP_SAMPLES].reshape(-1, HOP_SAMPLES)
    levels_db = 10 * np.log10(np.mean(frames**2, axis=1) + 1e-12)
    floor_db, peak_db = np.quantile(levels_db, [0.08, 0.97])
    labels = np.pad(levels_db > np.clip(floor_db + 9, peak_db - 32, peak_db - 12), 12)
    labels = ndimage.binary_opening(ndimage.binary_closing(labels, np.ones(3)), np.ones(4))
    return np.asarray(ndimage.binary_closing(labels, np.ones(12))[12:-12])


@dataclass(frozen=True, kw_only=True)
class SourceAudio:
    """The training recordings, and their random variants."""

    speech_pools: Sequence[Sequence[Samples]]  # Each pool is sampled with equal probability.
    high_arousal_clips: Sequence[Samples]  # Angry, fearful and happy clips, for simulating screams.
    noises: Sequence[Samples]
    music: Sequence[Samples]
    rirs: Sequence[Samples]

    def sample_utterance(self, rng: Random) -> LabeledUtterance:
        is_scream = rng.random() < 0.18
        if is_scream:  # Without simulated screams, the VAD rejects real ones as animal calls.
            clip = transforms.stretch_time(choose_item(self.high_arousal_clips, rng), rng.uniform(1.1, 1.9))
            clip = perturb_speed(clip, rng.uniform(1, 1.55))
        else:
            clips = choose_item(self.speech_pools, rng)
            clip = perturb_speed(choose_item(clips, rng), rng.uniform(0.85, 1.15))
        labels = compute_speech_labels(clip)
        if not is_scream and rng.random() < 0.09:
            clip = transforms.simulate_whisper(clip, rng)
        frames = clip[: len(labels) * HOP_SAMPLES].reshape(-1, HOP_SAMPLES)
        return LabeledUtterance(frames / compute_rms(clip), labels)

    def sample_non_speech(self, sample_count: int, rng: Random) -> Samples:
        generators = {
            self._sample_recorded_noise: 0.35,
            self._sample_music: 0.34,
            choose_item(synthetic_noise.NOISE_GENERATORS, rng): 0.25,
            synthetic_noise.generate_vocal_bursts: 0.06,
        }
        sound = list(generators)[rng.choice(len(generators), p=list(generators.values()))](sample_count, rng)
        if rng.random() < 0.12:  # Otherwise the codec of the telephone corpus would imply speech.
            sound = apply_opus_codec(sound / (2 * np.abs(sound).max() + 1e-12))
        return sound

    def apply_rir(self, samples: Samples, rng: Random) -> Samples:
        return transforms.apply_rir(samples, choose_item(self.rirs, rng), wet=rng.uniform(0.05, 0.7))

    def _sample_recorded_noise(self, sample_count: int, rng: Random) -> Samples:
        noise = perturb_speed(choose_item(self.noises, rng), 2 ** rng.normal(0, 0.25))
        return transforms.sample_excerpt(noise[:: rng.choice([1, 1, 1, -1])], sample_count, rng)

    def _sample_music(self, sample_count: int, rng: Random) -> Samples:
        """A few tracks must represent all music, so they are also resequenced and mixed."""
        if rng.random() < 0.35:
            is_recorded = rng.random() < 0.4
            note = self._sample_track(SAMPLE_RATE, rng) if is_recorded else synthetic_noise.generate_note(rng)
            music = synthetic_noise.sequence_note(note, sample_count, rng)
        else:
            music = self._sample_track(sample_count, rng)
        if rng.random() < 0.3:
            music = transforms.add_noise(
                music, self._sample_track(sample_count, rng), snr_db=rng.uniform(0, 12)
            )
        return self.apply_rir(music, rng) if rng.random() < 0.3 else music

    def _sample_track(self, sample_count: int, rng: Random) -> Samples:
        speed = 2 ** rng.uniform(-0.8, 1)
        excerpt = transforms.sample_excerpt(choose_item(self.music, rng), int(sample_count * speed), rng)
        return np.resize(perturb_speed(excerpt, speed)[:: rng.choice([1, 1, 1, -1])], sample_count)
