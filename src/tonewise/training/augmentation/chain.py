"""The random chain of transforms behind clip augmentation, VAD mixtures and distillation pairs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from tonewise.runtime.audio.waveform import SAMPLE_RATE, Samples
from tonewise.training.augmentation.transforms import Random, add_noise, simulate_telephone_channel

MIN_TRANSFORM_SAMPLES = SAMPLE_RATE // 10  # Shorter waveforms pass through unchanged.

Transform = Callable[[Samples, Random], Samples]
NoiseSource = Callable[[int, Random], Samples]  # Takes a sample count.


class Step(NamedTuple):
    """One row of a probability table."""

    probability: float
    transform: Transform


def apply_chain(
    samples: Samples, steps: Sequence[Step], rng: Random, *, at_least_one: bool = False
) -> Samples:
    """Apply each step with its probability, in order. `at_least_one` repeats an empty selection."""

    def select_transforms() -> Iterator[Transform]:
        return (step.transform for step in steps if rng.random() < step.probability)

    selected: Iterable[Transform] = [] if at_least_one else select_transforms()
    while steps and not selected:
        selected = list(select_transforms())
    for transform in selected:
        if len(samples) >= MIN_TRANSFORM_SAMPLES:
            samples = transform(samples, rng)
    return samples


def make_noise_transform(source: NoiseSource, min_snr_db: float, max_snr_db: float) -> Transform:
    return lambda samples, rng: add_noise(
        samples, source(len(samples), rng), snr_db=rng.uniform(min_snr_db, max_snr_db)
    )


def make_telephone_transform(*, band_pass_probability: float) -> Transform:
    return lambda samples, rng: simulate_telephone_channel(
        samples, band_pass=rng.random() < band_pass_probability
    )
