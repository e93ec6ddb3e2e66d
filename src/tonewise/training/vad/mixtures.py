"""Simulated mixtures of speech and noise, with a speech label for each VAD frame."""

import numpy as np
from scipy import signal

from tonewise.runtime.audio.waveform import Samples
from tonewise.runtime.vad.features import HOP_SAMPLES
from tonewise.training.augmentation import transforms
from tonewise.training.augmentation.chain import (
    Step,
    apply_chain,
    make_noise_transform,
    make_telephone_transform,
)
from tonewise.training.augmentation.synthetic_noise import generate_colored_noise
from tonewise.training.augmentation.transforms import Random, choose_item, compute_rms
from tonewise.training.vad.sources import FrameLabels, SourceAudio

MIXTURE_FRAMES = 400
MIXTURE_SAMPLES = MIXTURE_FRAMES * HOP_SAMPLES


class MixtureGenerator:
    """Precomputes `variant_count` utterances and half as many sounds, which cost more than mixing them."""

    def __init__(self, sources: SourceAudio, variant_count: int, rng: Random) -> None:
        self._sources = sources
        self._utterances = [sources.sample_utterance(rng) for _ in range(variant_count)]
        self._noises = [sources.sample_non_speech(MIXTURE_SAMPLES, rng) for _ in range(variant_count // 2)]
        self._noise_floors = [generate_colored_noise(MIXTURE_SAMPLES, rng) for _ in range(variant_count // 8)]

    def generate_mixture(self, rng: Random, *, has_speech: bool) -> tuple[Samples, FrameLabels]:
        """Return MIXTURE_SAMPLES samples and MIXTURE_FRAMES labels."""
        if has_speech:
            waveform, labels = self._generate_speech(rng)
            if rng.random() < 0.15:  # A second speaker. Otherwise any two simultaneous pitches imply music.
                overlap, overlap_labels = self._generate_speech(rng)
                waveform, labels = waveform + rng.uniform(0.3, 1) * overlap, labels | overlap_labels
            noise_step = Step(0.5, make_noise_transform(self._sample_noise, 0, 25))
        else:
            waveform, labels = self._generate_interrupted_noise(rng), np.zeros(MIXTURE_FRAMES, bool)
            noise_step = Step(0.25, make_noise_transform(self._sample_noise, 0, 20))
        steps = [
            noise_step,
            Step(0.3, self._sources.apply_rir),
            Step(0.5, make_noise_transform(self._sample_noise_floor, 5, 50)),
            Step(0.75, transforms.apply_random_eq),
            Step(0.1, transforms.apply_random_clipping),
            Step(0.25, make_telephone_transform(band_pass_probability=0.6)),
        ]
        waveform = apply_chain(waveform, steps, rng)
        if rng.random() < 0.3:  # Digital silence, as at the end of a file or in a channel dropout.
            start_frame = int(rng.integers(MIXTURE_FRAMES))
            dropout = slice(start_frame, start_frame + rng.integers(15, 80))
            waveform.reshape(-1, HOP_SAMPLES)[dropout], labels[dropout] = 0, False
        return waveform, labels

    def _generate_speech(self, rng: Random) -> tuple[Samples, FrameLabels]:
        frames, labels = np.zeros((MIXTURE_FRAMES, HOP_SAMPLES), np.float32), np.zeros(MIXTURE_FRAMES, bool)
        offset = choose_item([0, int(rng.integers(100))], rng)
        while offset < MIXTURE_FRAMES:
            clip_frames, clip_labels = self._sample_labeled_frames(rng)
            frame_count = min(len(clip_labels), MIXTURE_FRAMES - offset)
            frames[offset : offset + frame_count] = clip_frames[:frame_count]
            labels[offset : offset + frame_count] = clip_labels[:frame_count]
            offset += len(clip_labels) + choose_item([0, int(rng.integers(40)), int(rng.integers(150))], rng)
            if rng.random() < 0.3 and offset < MIXTURE_FRAMES:  # A noise event between two utterances.
                event = self._sample_noise(MIXTURE_SAMPLES, rng).reshape(-1, HOP_SAMPLES)
                event = event[: min(rng.integers(20, 120), MIXTURE_FRAMES - offset)]
                frames[offset : offset + len(event)] = event / compute_rms(event) * rng.lognormal(-0.7, 0.7)
                offset += len(event)
        return frames.ravel(), labels

    def _generate_interrupted_noise(self, rng: Random) -> Samples:
        """Gaps add onsets, where noise most resembles speech."""
        noise = self._sample_noise(MIXTURE_SAMPLES, rng)
        for _ in range(rng.integers(4)):
            start_frame = int(rng.integers(MIXTURE_FRAMES))
            noise.reshape(-1, HOP_SAMPLES)[start_frame : start_frame + rng.integers(15, 60)] = 0
        return noise

    def _sample_labeled_frames(self, rng: Random) -> tuple[Samples, FrameLabels]:
        """Return an utterance at a random gain, with shape (frame_count, HOP_SAMPLES), and its labels."""
        frames, labels = choose_item(self._utterances, rng)
        frames = frames * rng.lognormal(0, 0.7)
        if labels.any() and rng.random() < 0.4:  # Crop to one or two words.
            start_frame = labels.argmax() if rng.random() < 0.5 else rng.choice(np.flatnonzero(labels))
            crop = slice(start_frame, start_frame + rng.integers(10, 40))
            frames, labels = frames[crop], labels[crop]
            frames = frames * signal.windows.tukey(frames.size, 0.2).reshape(frames.shape)
        return frames, labels

    def _sample_noise(self, sample_count: int, rng: Random) -> Samples:
        return transforms.sample_excerpt(choose_item(self._noises, rng), sample_count, rng)

    def _sample_noise_floor(self, sample_count: int, rng: Random) -> Samples:
        return transforms.sample_excerpt(choose_item(self._noise_floors, rng), sample_count, rng)
