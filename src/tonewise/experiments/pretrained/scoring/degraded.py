"""Accuracy on CREMA-D's test actors under unseen channels, noise and reverberation."""

from collections.abc import Iterator

import numpy as np

from tonewise.experiments.pretrained.datasets import list_noise_paths, list_rir_paths
from tonewise.experiments.pretrained.scoring.evaluator import Degradation, ModelCardEvaluator
from tonewise.experiments.pretrained.scoring.metrics import (
    SIX_CLASSES,
    Measurement,
    compute_mean,
    compute_result_ua,
)
from tonewise.experiments.pretrained.scoring.sampling import select_subset
from tonewise.runtime.audio.recording import read_audio
from tonewise.runtime.audio.waveform import Samples
from tonewise.training.augmentation import transforms
from tonewise.training.augmentation.call_channel import CallChannel

SUBSET_CLIP_COUNT = 6  # Per actor and class.
NOISE_SNR_DB = 10


def measure_degraded(evaluator: ModelCardEvaluator) -> Iterator[Measurement]:
    clips = select_subset(evaluator.read_test_clips("cremad"), SUBSET_CLIP_COUNT)
    protocol = (
        f"CREMA-D's test actors; {SUBSET_CLIP_COUNT} clips per actor and class, alone; among six classes"
    )
    yield Measurement("UA: clean", compute_result_ua(evaluator.classify_clips(clips), SIX_CLASSES), protocol)
    degradations = _load_degradations(evaluator)
    for title, (degradation, protocol) in degradations.items():
        results = evaluator.classify_clips(clips, degradation)
        yield Measurement(
            f"UA: {title}", compute_result_ua(results, SIX_CLASSES), f"the same clips {protocol}"
        )
        detected_fraction = compute_mean(span.emotion is not None for _, span in results)
        yield Measurement(
            f"Speech detected: {title}", detected_fraction, "those clips; the others count as errors"
        )
    if evaluator.recognizer.takes_baseline:
        results = evaluator.classify_with_baseline("cremad", clips, degradations["call channel"][0])
        protocol = (
            "the same clips through the call channel, with a mismatched baseline of clean neutral clips"
        )
        yield Measurement(
            "UA: call channel, clean baseline", compute_result_ua(results, SIX_CLASSES), protocol
        )


def _load_degradations(evaluator: ModelCardEvaluator) -> dict[str, tuple[Degradation, str]]:
    noises = [read_audio(path) for path in list_noise_paths(evaluator.data_directory, "test")]
    rirs = [read_audio(path) for path in list_rir_paths(evaluator.data_directory, "test")]

    def add_test_noise(samples: Samples, rng: np.random.Generator) -> Samples:
        noise = transforms.sample_excerpt(transforms.choose_item(noises, rng), len(samples), rng)
        return transforms.add_noise(samples, noise, snr_db=NOISE_SNR_DB)

    return {
        "call channel": (
            CallChannel(evaluator.read_test_clips("calls")),
            "as 8 kHz Opus at 12 kbit/s, with the background noise of the validation speakers of calls",
        ),
        "mu-law": (
            lambda samples, _: transforms.simulate_telephone_channel(samples, band_pass=False),
            "as 8 kHz mu-law",
        ),
        "unseen noise": (add_test_noise, f"with ESC-10's fold 5 at {NOISE_SNR_DB} dB SNR"),
        "unseen rooms": (
            lambda samples, rng: transforms.apply_rir(samples, transforms.choose_item(rirs, rng)),
            "with held-out room impulse responses, fully wet",
        ),
    }
