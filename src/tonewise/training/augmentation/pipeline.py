"""Augmented variants of a training clip."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from tonewise.runtime.audio.discovery import walk_audio_files
from tonewise.runtime.audio.recording import read_audio
from tonewise.runtime.audio.waveform import Samples
from tonewise.runtime.errors import UsageError
from tonewise.runtime.features.denoise import subtract_noise
from tonewise.training.augmentation import transforms
from tonewise.training.augmentation.chain import (
    Step,
    apply_chain,
    make_noise_transform,
    make_telephone_transform,
)
from tonewise.training.augmentation.synthetic_noise import generate_colored_noise
from tonewise.training.augmentation.transforms import Random
from tonewise.training.settings import AugmentationName, Settings

# Memory limits for one directory of noise recordings or room impulse responses.
MAX_FILE_DURATION_S = 10
MAX_FILE_COUNT = 2000


@dataclass(frozen=True)
class ClipAugmenter:
    """Applies a random nonempty subset of the `enabled` augmentations.

    Noise and room impulse responses are synthesized if `noises` or `rirs` is empty.
    """

    enabled: Sequence[AugmentationName]
    noises: Sequence[Samples] = ()
    rirs: Sequence[Samples] = ()

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        return cls(
            settings.augment,
            _read_audio_directory("noise", settings.noise),
            _read_audio_directory("rooms", settings.rooms),
        )

    def __call__(self, samples: Samples, rng: Random) -> Samples:
        # In the order of the signal path: speaker, acoustic environment, channel.
        steps: dict[AugmentationName, Step] = {
            "speed": Step(0.7, lambda x, rng: transforms.perturb_speed(x, rng.uniform(0.88, 1.12))),
            "pitch": Step(0.5, lambda x, rng: transforms.shift_pitch(x, rng.uniform(-2, 2))),
            "stretch": Step(0.5, lambda x, rng: transforms.stretch_time(x, rng.uniform(0.85, 1.15))),
            "throat": Step(0.3, transforms.perturb_vocal_tract),
            "reverse": Step(0.15, lambda x, _: x[::-1].copy()),  # Keeps the timbre, removes the language.
            "crop": Step(0.4, transforms.apply_random_crop),
            "room": Step(0.3, lambda x, rng: self._apply_rir(x, rng, wet=rng.uniform(0.1, 1))),
            "hall": Step(0.2, self._apply_rir),
            "noise": Step(0.4, make_noise_transform(self.sample_noise, 5, 30)),
            "microphone": Step(0.6, transforms.apply_random_eq),
            "telephone": Step(0.25, make_telephone_transform(band_pass_probability=0.5)),
            "denoise": Step(0.3, lambda x, _: subtract_noise(x)),
        }
        enabled_steps = [step for name, step in steps.items() if name in self.enabled]
        return apply_chain(samples, enabled_steps, rng, at_least_one=True)

    def sample_noise(self, sample_count: int, rng: Random) -> Samples:
        if self.noises and rng.random() < 0.7:
            return transforms.sample_excerpt(transforms.choose_item(self.noises, rng), sample_count, rng)
        return generate_colored_noise(sample_count, rng)

    def _apply_rir(self, samples: Samples, rng: Random, *, wet: float = 1) -> Samples:
        rir = transforms.choose_item(self.rirs, rng) if self.rirs else transforms.generate_rir(rng)
        return transforms.apply_rir(samples, rir, wet=wet)


def _read_audio_directory(setting_name: str, directory: str) -> list[Samples]:
    if not directory:
        return []
    paths = list(walk_audio_files(directory, on_error=lambda _: None))
    if not paths:
        raise UsageError(f"{setting_name} must be a directory that contains audio files, got {directory!r}")
    stride = math.ceil(len(paths) / MAX_FILE_COUNT)
    return [read_audio(path, end=MAX_FILE_DURATION_S) for path in paths[::stride]]
