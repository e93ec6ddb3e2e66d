"""Export of a trained network, its front end and its card as one ONNX model."""

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from tonewise.runtime.audio.waveform import SAMPLE_RATE, Samples
from tonewise.runtime.errors import ModelError
from tonewise.runtime.models.assembly import (
    ENCODER_HASH_KEY,
    ENCODER_PREFIX,
    ENCODER_SIZE_KEY,
    hash_tensors,
    list_encoder_tensors,
)
from tonewise.runtime.models.card import METADATA_KEY, ModelCard
from tonewise.runtime.models.whisper import read_encoder_weights
from tonewise.runtime.utils.onnx_session import open_session
from tonewise.training.calibration import Calibration
from tonewise.training.export.graph import merge_graphs, quantize_graph, trace_module
from tonewise.training.front_end import FrontEnd
from tonewise.training.network import Network

OUTPUT_NAMES = ["probabilities", "embedding"]
PARITY_TOLERANCE = 2e-3  # The absolute difference allowed between torch's and ONNX Runtime's probabilities.


class CalibratedNetwork(nn.Module):
    """The traced module: positional inputs in the order of `input_names`, to the graph's outputs."""

    def __init__(self, network: Network, input_names: list[str], calibration: Calibration) -> None:
        super().__init__()
        self.network, self.input_names, self.calibration = network, input_names, calibration

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        logits, *other_outputs = self.network(**dict(zip(self.input_names, inputs, strict=True)))
        return self.calibration(logits, make_array=torch.tensor).softmax(1), *other_outputs


def export_model(
    network: Network,
    front_end: FrontEnd,
    card: ModelCard,
    calibration: Calibration,
) -> onnx.ModelProto:
    """Trace, verify and quantize the network, and prepend the encoder. Raises ModelError on any failure."""

    def compute_inputs(samples: Samples) -> dict[str, Tensor]:
        return {name: torch.tensor(array)[None] for name, array in front_end(samples).items()}

    network.eval()
    example = compute_inputs(generate_test_signal(1.5))
    module = CalibratedNetwork(network, list(example), calibration).eval()
    time_axes = {name: 1 for name in example if name in front_end.sequence_names}
    try:
        model = trace_module(
            module, example, outputs=[*OUTPUT_NAMES, *network.extra_output_names], time_axes=time_axes
        )
        session = open_session(model.SerializeToString())
    except Exception as error:
        raise ModelError(f"the network of recipe {card.recipe!r} cannot be exported: {error}") from error

    # Tracing can make a length or a branch constant without a warning, so other inputs are compared too.
    test_signals = [
        generate_test_signal(duration_s) for duration_s in (card.min_window_s, 2.37, card.max_window_s)
    ]
    for samples in (*test_signals, 0 * generate_test_signal(1)):
        tensors = compute_inputs(samples)
        with torch.no_grad():
            expected = module(*tensors.values())[0].numpy()
        try:
            feed = {
                graph_input.name: tensors[graph_input.name].numpy() for graph_input in session.get_inputs()
            }
            has_parity = np.allclose(session.run(OUTPUT_NAMES, feed)[0], expected, atol=PARITY_TOLERANCE)
        except Exception:
            has_parity = False
        if not has_parity:
            raise ModelError(
                f"the exported network of recipe {card.recipe!r} differs from torch on"
                f" {len(samples) / SAMPLE_RATE:g} s of audio (tolerance {PARITY_TOLERANCE:g}); look for a"
                " Python loop, branch or number that depends on the input length"
            )

    model = quantize_graph(model, {f"network.{name}" for name in network.get_int8_weight_names()})
    try:  # Some onnx releases have produced invalid merged or quantized graphs.
        if front_end.graph:
            model = merge_graphs(front_end.graph, model)
        _run_smoke_test(model, front_end)
    except Exception as error:
        raise ModelError(f"the exported model of recipe {card.recipe!r} does not run: {error}") from error
    model.metadata_props.add(key=METADATA_KEY, value=card.to_json())
    return model


def strip_encoder_weights(model: onnx.ModelProto, size: str) -> onnx.ModelProto:
    """Convert `model` to a skeleton, in place: replace Whisper's weights by their hash."""
    for tensor in model.graph.initializer:
        if tensor.name.startswith(ENCODER_PREFIX):
            tensor.ClearField("raw_data")
    digest = hash_tensors(read_encoder_weights(size, list_encoder_tensors(model).__contains__))
    model.metadata_props.add(key=ENCODER_SIZE_KEY, value=size)
    model.metadata_props.add(key=ENCODER_HASH_KEY, value=digest)
    return model


def generate_test_signal(duration_s: float) -> Samples:
    """Return a deterministic amplitude- and frequency-modulated sawtooth with low-level noise."""
    times_s = np.arange(round(duration_s * SAMPLE_RATE)) / SAMPLE_RATE
    sawtooth = (140 * times_s + 4 * np.sin(6 * times_s)) % 1 - 0.5
    noise = np.random.default_rng(0).normal(0, 0.01, len(times_s))
    return np.asarray(0.3 * sawtooth * np.sin(9 * times_s) ** 2 + noise, np.float32)


def _run_smoke_test(model: onnx.ModelProto, front_end: FrontEnd) -> None:
    samples, session = generate_test_signal(1), open_session(model.SerializeToString())
    input_names = [graph_input.name for graph_input in session.get_inputs()]
    session.run(OUTPUT_NAMES, {name: front_end.features[name](samples)[None] for name in input_names})
