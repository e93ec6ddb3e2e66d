"""Checks each network against its paper's equations."""

import math

import numpy as np
import pytest
import torch
from torch import nn

from tests.experiments.papers.builders import build_network, count_parameters, train_steps
from tonewise.runtime.errors import UsageError
from tonewise.training.network import compute_cross_entropy
from tonewise.training.recipes.conformer_augru import Augru, compute_final_state
from tonewise.training.recipes.sigwavnet import compute_focal_loss
from tonewise.training.recipes.skipgcngat import GatLayer, SkipGcnLayer, apply_laplacian
from tonewise.training.recipes.wavelets import TAP_COUNT, Laht, WaveletCascade, apply_filters


def is_close(actual, expected, tolerance=1e-5):
    return torch.allclose(actual, torch.as_tensor(expected, dtype=actual.dtype), atol=tolerance)


def get_learning_rates(network, settings):
    optimizer = torch.optim.Adam(network.parameter_groups(settings), settings.learning_rate)
    rates = {parameter: group["lr"] for group in optimizer.param_groups for parameter in group["params"]}
    return {name: rates[parameter] for name, parameter in network.named_parameters()}


class TestDefault:
    def test_tuned_layers_use_tuning_rate(self):
        network, settings, _, _ = build_network("default", layers=2, tuned_layers=1, tuning_rate=1e-6)
        rates = get_learning_rates(network, settings)
        assert {rate for name, rate in rates.items() if name.startswith("tuned_layers.")} == {1e-6}
        assert rates["classifier.weight"] == rates["classifier.bias"] == settings.learning_rate


class TestSkipGcnGat:
    def test_parameter_count(self):
        assert count_parameters(build_network("skipgcngat", preset="paper")[0]) == 195_908

    def test_laplacian_matches_cycle_graph(self):
        nodes, adjacency = torch.randn(2, 5, 3), torch.eye(5).roll(1, 0) + torch.eye(5).roll(-1, 0)
        assert is_close(apply_laplacian(nodes), (torch.eye(5) - adjacency / 2) @ nodes)
        assert is_close(apply_laplacian(torch.ones(1, 5, 3)), 0)

    @pytest.mark.parametrize("skips", [True, False])
    def test_zero_weights_leave_skip_connections(self, skips):
        layer, nodes = SkipGcnLayer(8, use_skips=skips), torch.randn(2, 5, 8)
        for parameter in layer.parameters():
            nn.init.zeros_(parameter)
        assert is_close(layer(nodes), nodes * skips)

    @pytest.mark.parametrize("heads", [1, 4, 5])
    def test_attention_covers_node_and_neighbors(self, heads):
        layer, nodes = GatLayer(8, heads), torch.randn(1, 7, 8)
        assert is_close(
            layer.compute_attention(torch.randn(1, 7, *layer.attention_vectors.shape[1:])).sum(0), 1
        )
        perturbed = nodes.clone()
        perturbed[0, 0] += 1
        assert (layer(perturbed) != layer(nodes)).any(2)[0].nonzero().flatten().tolist() == [0, 1, 6]

    def test_invariant_to_rotation_but_not_permutation(self):
        network, _, _, batch = build_network("skipgcngat", preset="paper")
        nodes = batch.inputs["descriptors"]
        logits = network.eval()(descriptors=nodes)[0]
        assert is_close(network(descriptors=nodes.roll(7, 1))[0], logits, 1e-3)
        assert not is_close(network(descriptors=nodes[:, torch.randperm(nodes.shape[1])])[0], logits, 1e-3)


class TestHybridEmoNet:
    def test_output_lengths_and_causal_edge_weights(self):
        cnn, gcn = build_network("hybridemonet", preset="paper")[0].branches
        assert [layer(torch.zeros(1, 40, 30)).shape[2] for layer in cnn.convolutions] == [28, 27, 26]
        nodes = torch.randn(1, 30, 34)
        edges = gcn.compute_edge_weights(nodes)
        assert edges.shape == (1, 30, 1) and 0 < edges.min() < edges.max() < 1
        assert is_close(
            gcn.compute_edge_weights(nodes[:, :10]), edges[:, :10]
        )  # An edge ignores later frames.

    @pytest.mark.parametrize(
        ("epoch", "expected_modules"),
        [(0, {"branches", "branch_classifiers"}), (3, {"branch_weights", "fusion", "classifier"})],
    )
    def test_two_stage_training(self, epoch, expected_modules):
        network, settings, _, batch = build_network("hybridemonet", epochs=4)
        initial_values = {name: parameter.clone() for name, parameter in network.named_parameters()}
        network.begin_epoch(epoch, settings)
        train_steps(network, settings, batch, 1)
        updated_names = {
            name
            for name, parameter in network.named_parameters()
            if not parameter.equal(initial_values[name])
        }
        assert {name.split(".")[0] for name in updated_names} == expected_modules
        assert network.get_warmup_epochs(settings) == 3

    @pytest.mark.parametrize("name", ["mfcc", "descriptors"])
    def test_output_depends_on_each_branch(self, name):
        network, _, _, batch = build_network("hybridemonet")
        shuffled_inputs = batch.inputs | {name: batch.inputs[name].flip(0)}
        assert not is_close(network.eval()(**shuffled_inputs)[0], network(**batch.inputs)[0])


class TestProsodyResNet:
    def test_backbone_parameter_count(self):
        assert count_parameters(build_network("prosody-resnet", preset="paper")[0].backbone) == 58_137_536

    @pytest.mark.parametrize("prosody", [True, False])
    def test_embedding_size(self, prosody):
        network, _, _, batch = build_network("prosody-resnet", embedding=256, prosody=prosody)
        assert network(**batch.inputs)[1].shape == (4, 256)

    def test_injection_equals_linear_layer_on_concatenation(self):
        network, settings, _, batch = build_network("prosody-resnet")
        train_steps(network, settings, batch, 2)
        logits, embedding = network.eval()(**batch.inputs)
        weights = torch.cat([network.classifier.weight, network.injection.classifier.weight], 1)
        assert is_close(logits, embedding @ weights.T + network.classifier.bias)
        assert is_close(embedding[:, -99:].mean(0), 0, 1e-3) and network.injection.classifier.weight.any()


class TestSigWavNet:
    def test_filters_initialize_to_db10(self):
        low_pass, high_pass = WaveletCascade(1, "free").stack_filters()[0]
        assert is_close(low_pass.sum(), math.sqrt(2)) and is_close(high_pass.sum(), 0)
        assert is_close(
            low_pass[:3], [0.026670058, 0.188176800, 0.527201189]
        )  # Daubechies (1992), Table 6.1.

    def test_perfect_reconstruction(self):
        cascade, period = WaveletCascade(1, "fixed"), torch.randn(1, 64)
        detail, approximation = cascade(period.repeat(1, 3))
        subbands = torch.stack([approximation, detail], 1)
        reconstructed = nn.functional.conv_transpose1d(
            subbands, cascade.stack_filters()[0][:, None], stride=2, padding=TAP_COUNT // 2
        )
        assert is_close(reconstructed[:, 0, 64:128], period)

    @pytest.mark.parametrize("length", [1, 31, 32, 33, 500])
    @pytest.mark.parametrize(("taps", "stride"), [(20, 2), (16, 4)])
    def test_blockwise_convolution_matches_conv1d(self, length, taps, stride):
        signal, filters = torch.randn(2, length), torch.randn(3, taps)
        expected = nn.functional.conv1d(signal[:, None], filters[:, None], stride=stride, padding=taps // 2)
        torch.testing.assert_close(apply_filters(signal, filters, stride), expected)

    @pytest.mark.parametrize(
        ("kernels", "parameter_count"), [("fixed", 0), ("shared", 20), ("per-level", 120), ("free", 240)]
    )
    def test_kernel_modes(self, kernels, parameter_count):
        cascade = WaveletCascade(6, kernels)
        assert count_parameters(cascade) == parameter_count
        tone = torch.sin(2 * math.pi * 750 / 16000 * torch.arange(8000))[None]
        assert np.argmax([band.square().sum().item() for band in cascade(tone)]) == 3  # 500 to 1,000 Hz.

    def test_laht(self):
        values = torch.linspace(-2, 2, 41)
        assert is_close(Laht(0, 10)(values), values)
        assert is_close(Laht(0.5, 100)(torch.tensor([-1, -0.2, 0.2, 1])), [-1, 0, 0, 1])

    @pytest.mark.parametrize("joined", [True, False])
    def test_filters_use_filter_rate(self, joined):
        network, settings, _, _ = build_network("sigwavnet", levels=2, joined=joined, filter_rate=1e-6)
        filter_names = {"cascade.low_pass", "cascade.high_pass"}
        filter_names |= {
            f"thresholds.{level}.{name}" for level in range(2) for name in ("thresholds", "sharpness")
        }
        if joined:
            filter_names.add("head.filters")
        rates = get_learning_rates(network, settings)
        assert {name for name, rate in rates.items() if rate == 1e-6} == filter_names
        assert {rates[name] for name in rates.keys() - filter_names} == {settings.learning_rate}

    def test_band_encoder_parameter_count(self):
        assert count_parameters(build_network("sigwavnet", preset="paper")[0].head.encoders[0]) == 946_176

    def test_focal_loss(self):
        _, settings, _, batch = build_network("sigwavnet", label_smoothing=0)
        logits, batch.weights = torch.randn(4, 4), torch.tensor([0.5, 1, 1, 1.5])
        assert is_close(
            compute_focal_loss(logits, batch, gamma=0), compute_cross_entropy(logits, batch, settings)
        )
        assert is_close(compute_focal_loss(0 * logits, batch, gamma=2), 0.75**2 * math.log(4))


class TestConformerAugru:
    def test_zero_attention_preserves_state(self):
        projected, recurrent = torch.randn(6, 2, 12), torch.randn(4, 12)
        attention = torch.tensor([1.0, 1, 0, 0, 0, 0])[:, None, None]
        assert is_close(
            compute_final_state(projected, attention, recurrent),
            compute_final_state(projected[:2], attention[:2], recurrent),
        )

    def test_unit_attention_matches_gru(self):
        augru, gru, frames = Augru(4, "none"), nn.GRU(4, 4, batch_first=True), torch.randn(2, 9, 4)
        signs = torch.tensor([1.0, -1, 1]).repeat_interleave(4)  # PyTorch's update gate is 1 - u.
        gru.weight_ih_l0.data = augru.input_projection.weight * signs[:, None]
        gru.weight_hh_l0.data = augru.recurrent_weight.T * signs[:, None]
        gru.bias_ih_l0.data, gru.bias_hh_l0.data = augru.input_projection.bias * signs, torch.zeros(12)
        assert is_close(augru(frames), gru(frames)[1][0])

    @pytest.mark.parametrize("scale", [1, 1000])
    def test_running_attention_is_causal_softmax(self, scale):
        augru, frames = Augru(4, "running"), scale * torch.randn(2, 9, 4)
        scores, attention = augru.scorer(frames), augru.compute_attention(frames)
        assert is_close(attention, (scores - scores.logcumsumexp(1)).exp(), 1e-3)
        assert is_close(attention[:, 0], 1)

    def test_center_loss(self):
        network, settings, _, batch = build_network("conformer-augru", centre_loss=0.5)
        logits, embedding = network.eval()(**batch.inputs)
        base_loss = compute_cross_entropy(logits, batch, settings)
        network.class_centers.data = embedding.detach().clone()
        assert is_close(network.loss(batch, settings)[0], base_loss)
        network.class_centers.data[:, 0] += 2
        assert is_close(network.loss(batch, settings)[0], base_loss + 0.5 * 2**2 / 2)
        network.center_loss_weight = 0
        assert is_close(network.loss(batch, settings)[0], base_loss)


@pytest.mark.parametrize(
    ("name", "overrides", "expected_message"),
    [
        ("prosody-resnet", {"embedding": 99}, "prosody=false"),
        ("prosody-resnet", {"depth": 20}, "one of 10, 18"),
        ("hybridemonet", {"kernels": ""}, "3,4,5"),
        ("sigwavnet", {"preset": "paper", "levels": 10}, "min_window_s above 1.024"),
        ("conformer-augru", {"heads": 5}, "multiple of heads"),
    ],
)
def test_rejects_invalid_settings(name, overrides, expected_message):
    with pytest.raises(UsageError, match=expected_message):
        build_network(name, **overrides)
