"""Every preset trains, and its ONNX export matches torch."""

from dataclasses import asdict

import numpy as np
import pytest
import torch

from tests.experiments.papers.builders import (
    PAPER_RECIPES,
    build_network,
    make_ravdess_layout,
    train_steps,
    write_synthetic_clips,
)
from tonewise.runtime.models.card import ModelCard
from tonewise.runtime.models.model import EmotionModel
from tonewise.training.calibration import Calibration
from tonewise.training.export.model import export_model, generate_test_signal

TRAINING_ONLY_MODULES = {"conformer-augru": {"class_centers"}, "hybridemonet": {"branch_classifiers"}}


def find_inference_parameters(network, batch):
    """Return the names of the parameters that `forward` depends on."""
    network.zero_grad()
    logits, embedding = network(**batch.inputs)
    (logits.sum() + embedding.sum()).backward()
    return {name for name, parameter in network.named_parameters() if parameter.grad is not None}


def check_export(network, settings, front_end, path):
    inputs = {name: asdict(feature) for name, feature in front_end.features.items()}
    window_limits = {"min_window_s": settings.min_window_s, "max_window_s": settings.max_window_s}
    card = ModelCard(
        name="test", recipe="test", labels=list("abcd"), threshold=0.5, inputs=inputs, **window_limits
    )
    graph = export_model(
        network.eval(), front_end, card, Calibration()
    )  # Also checks parity at four lengths.
    path.write_bytes(graph.SerializeToString())
    model = EmotionModel(path)
    for samples in (generate_test_signal(1)[:1], generate_test_signal(0.777)):
        with torch.no_grad():
            logits, embedding = network(
                **{name: torch.tensor(array)[None] for name, array in front_end(samples).items()}
            )
        output = model.predict(samples)
        np.testing.assert_allclose(output.probabilities, logits[0].softmax(0), atol=2e-3)
        np.testing.assert_allclose(output.embedding, embedding[0], atol=1e-2, rtol=1e-2)
    path.unlink()
    return graph.graph


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("name", PAPER_RECIPES)
def test_preset_trains_and_exports(name, preset, tmp_path):
    network, settings, front_end, batch = build_network(name, preset=preset, dropout=0)
    first_loss, *_, last_loss = train_steps(network, settings, batch, 3)
    assert last_loss < first_loss
    graph = check_export(network, settings, front_end, tmp_path / "model.onnx")

    inference_names = find_inference_parameters(network, batch)
    training_only_names = dict(network.named_parameters()).keys() - inference_names
    assert {key.split(".")[0] for key in training_only_names} == TRAINING_ONLY_MODULES.get(name, set())
    exported_names = {tensor.name.removeprefix("network.") for tensor in graph.initializer}
    assert exported_names & inference_names  # Otherwise the next assertion is vacuous.
    assert not exported_names & training_only_names


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("skipgcngat", {"skips": False, "gat_layers": 2, "heads": 5, "merge": False, "prosody": True}),
        ("hybridemonet", {"branches": "cnn", "stride": 30, "prosody": True}),
        ("hybridemonet", {"branches": "gcn"}),
        ("prosody-resnet", {"spectrogram": "mel", "prosody": False, "embedding": 32, "depth": 18}),
        ("sigwavnet", {"kernels": "shared", "laht": False, "gru_layers": 0, "levels": 3, "prosody": True}),
        ("sigwavnet", {"dilations": (1, 4), "gru_skip": True, "centred": False}),
        ("conformer-augru", {"attention": "none", "prosody": True}),
        ("default", {"layers": 1, "hidden": 4, "prosody": True}),
        ("conformer-augru", {"attention": "clip"}),
    ],
)
def test_nondefault_settings_export(name, overrides, tmp_path):
    network, settings, front_end, batch = build_network(name, **overrides)
    train_steps(network, settings, batch, 1)
    graph = check_export(network, settings, front_end, tmp_path / "model.onnx")
    assert ("prosody" in [graph_input.name for graph_input in graph.input]) == settings.prosody


@pytest.mark.parametrize("name", [name for name in PAPER_RECIPES if name != "sigwavnet"])
def test_encoder_frames_input_exports(name, tmp_path):
    network, settings, front_end, batch = build_network(
        name, encoder_frames=True, encoder_layers=1, prosody=False
    )
    train_steps(network, settings, batch, 1)
    graph = check_export(network, settings, front_end, tmp_path / "model.onnx")
    assert [graph_input.name for graph_input in graph.input] == ["waveform"]


@pytest.mark.parametrize("name", PAPER_RECIPES)
def test_paper_preset_trains_via_cli(name, run, tmp_path):
    write_synthetic_clips(make_ravdess_layout(tmp_path / "corpus"))
    result = run(f"train corpus --recipe {name} --set preset=paper --set epochs=2 --threads 1 -o model.onnx")
    assert result.status == 0, result.stderr_lines
    output = EmotionModel(tmp_path / "model.onnx").predict(generate_test_signal(3.3))
    assert output.probabilities.shape == (4,) and output.probabilities.sum() == pytest.approx(1, abs=1e-4)
    (tmp_path / "model.onnx").unlink()
