"""Counts the multiply-adds of an ONNX graph's matrix products, convolutions and recurrent layers."""

from collections.abc import Callable, Iterator, Mapping
from math import prod

import onnx

from tonewise.experiments.pretrained.scoring.evaluator import ModelCardEvaluator
from tonewise.experiments.pretrained.scoring.metrics import Measurement
from tonewise.experiments.pretrained.scoring.sampling import create_rng
from tonewise.runtime.audio.waveform import SAMPLE_RATE
from tonewise.runtime.features import FEATURES
from tonewise.runtime.types import Floats
from tonewise.runtime.utils.onnx_session import open_session

SEGMENT_S = 4

Shape = list[int]
# By operator, a function of the shapes of the node's first output and of its inputs.
_COUNTERS: dict[str, Callable[[Shape, list[Shape]], int]] = {
    **dict.fromkeys(["MatMul", "MatMulInteger"], lambda output, inputs: prod(output) * inputs[0][-1]),
    **dict.fromkeys(["Conv", "ConvInteger"], lambda output, inputs: prod(output) * prod(inputs[1][1:])),
    **dict.fromkeys(
        ["GRU", "LSTM", "RNN"], lambda _, inputs: prod(inputs[0][:2]) * (prod(inputs[1]) + prod(inputs[2]))
    ),
    "Gemm": lambda output, inputs: prod(inputs[0]) * output[-1],
}


def measure_complexity(evaluator: ModelCardEvaluator) -> Iterator[Measurement]:
    samples = create_rng().normal(0, 0.1, SEGMENT_S * SAMPLE_RATE).astype("float32")
    inputs = {
        name: FEATURES[name](**settings)(samples)[None]
        for name, settings in evaluator.recognizer.card.inputs.items()
    }
    count = count_multiply_adds(onnx.load(evaluator.model.path, format="protobuf"), inputs)
    protocol = f"{SEGMENT_S} s of audio; the graph's matrix products, convolutions and recurrent layers"
    yield Measurement("Multiply-adds", count / 1e9, protocol, unit="G")


def count_multiply_adds(model: onnx.ModelProto, inputs: Mapping[str, Floats]) -> int:
    """Shapes depend on the input, so this adds an output to `model` for each one, and runs it."""
    nodes = [node for node in model.graph.node if node.op_type in _COUNTERS]
    tensor_names = list({name for node in nodes for name in (node.output[0], *node.input) if name})
    shape_names = [f"{name}/counted_shape" for name in tensor_names]
    for tensor_name, shape_name in zip(tensor_names, shape_names, strict=True):
        model.graph.node.append(onnx.helper.make_node("Shape", [tensor_name], [shape_name]))
        model.graph.output.append(
            onnx.helper.make_tensor_value_info(shape_name, onnx.TensorProto.INT64, None)
        )
    arrays = open_session(model.SerializeToString()).run(shape_names, dict(inputs))
    shapes = {name: array.tolist() for name, array in zip(tensor_names, arrays, strict=True)}
    return sum(
        _COUNTERS[node.op_type](shapes.get(node.output[0], []), [shapes.get(name, []) for name in node.input])
        for node in nodes
    )
