"""Builders of networks, batches and small synthetic corpora."""

import wave

import numpy as np
import torch

from tonewise.training.export.model import generate_test_signal
from tonewise.training.front_end import FrontEnd
from tonewise.training.network import Batch, collect_normalization_statistics
from tonewise.training.recipe import load_recipe

PAPER_RECIPES = ["skipgcngat", "hybridemonet", "prosody-resnet", "sigwavnet", "conformer-augru"]


def build_network(recipe_name, class_count=4, **overrides):
    """Return a network with fitted normalizers, its settings and front end, and one clip per class."""
    recipe = load_recipe(recipe_name, overrides)
    settings = recipe.settings
    front_end = FrontEnd(recipe.inputs(settings), settings.min_window_s)
    network = recipe.network(settings, front_end.compute_input_dims(), class_count)
    clips = [
        front_end(generate_test_signal(0.4 * factor)[::factor] * factor)
        for factor in range(1, class_count + 1)
    ]
    min_lengths = {name: min(len(clip[name]) for clip in clips) for name in clips[0]}
    inputs = {
        name: torch.tensor(np.stack([clip[name][:length] for clip in clips]))
        for name, length in min_lengths.items()
    }
    with collect_normalization_statistics(network):
        network(**inputs)
    return network, settings, front_end, Batch(inputs, torch.arange(class_count), torch.ones(class_count))


def train_steps(network, settings, batch, step_count):
    """Return the loss before each step."""
    optimizer, losses = torch.optim.Adam(network.parameter_groups(settings), settings.learning_rate), []
    for _ in range(step_count):
        optimizer.zero_grad()
        loss, _ = network.loss(batch, settings)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def count_parameters(module):
    return sum(parameter.numel() for parameter in module.parameters())


def write_synthetic_clips(paths):
    """Write a 0.6 s sawtooth to each path, with a distinct pitch and amplitude contour."""
    times_s = np.arange(9600) / 16000
    for seed, path in enumerate(paths):
        rng = np.random.default_rng(seed)
        pitch, amplitude = (np.interp(times_s, np.linspace(0, 0.6, 8), rng.random(8)) for _ in range(2))
        sawtooth = np.cumsum(100 + 200 * pitch) / 16000 % 1 - 0.5
        path.parent.mkdir(parents=True, exist_ok=True)
        with wave.open(str(path), "wb") as file:
            file.setparams((1, 2, 16000, 0, "NONE", ""))
            file.writeframes((20000 * sawtooth * amplitude).astype("<i2").tobytes())


def make_iemocap_layout(root):
    """Yield audio paths for four speakers, with every class that a paper uses and one that none does."""
    for session in (1, 2):
        dialog, directory = f"Ses0{session}F_impro01", root / f"Session{session}"
        labels = ["ang", "hap", "neu", "sad", "exc", "fru"]
        clips = {f"{dialog}_{sex}00{turn}": label for sex in "FM" for turn, label in enumerate(labels)}
        (directory / "dialog/EmoEvaluation").mkdir(parents=True)
        lines = (f"[1.0 - 2.0]\t{clip}\t{label}\t[2.0, 2.5, 3.0]\n" for clip, label in clips.items())
        (directory / f"dialog/EmoEvaluation/{dialog}.txt").write_text("".join(lines))
        yield from (directory / f"sentences/wav/{dialog}/{clip}.wav" for clip in clips)


def make_msp_improv_layout(root):
    clips = {
        f"IMPROV-S0{turn}H-{speaker}-S-FM01": label
        for speaker in ("F01", "M01", "F02", "M02")
        for turn, label in enumerate("AHNSO", 1)
    }
    root.mkdir()
    (root / "Evalution.txt").write_text(  # The corpus misspells this name.
        "".join(f"UTD-{clip}.avi; {label}; A:3.0;\n" for clip, label in clips.items())
    )
    return [root / f"session1/MSP-{clip}.wav" for clip in clips]


def make_ravdess_layout(root):
    codes = ["01-01", "03-01", "03-02", "04-01", "04-02", "05-02"]  # Emotion and intensity.
    return [
        root / f"Actor_0{actor}/03-01-{code}-01-01-0{actor}.wav" for actor in range(1, 5) for code in codes
    ]
