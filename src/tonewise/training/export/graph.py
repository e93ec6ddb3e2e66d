"""ONNX graph operations: tracing, int8 quantization and merging."""

import copy
import io
import warnings
from collections.abc import Collection, Mapping, Sequence

import onnx
import torch
from onnx import compose, numpy_helper
from onnx.helper import make_node
from torch import Tensor, nn

from tonewise.runtime.models.quantization import quantize_matrix

OPSET_VERSION = 20
HEAD_PREFIX = "head/"


def trace_module(
    module: nn.Module, example: Mapping[str, Tensor], *, outputs: Sequence[str], time_axes: Mapping[str, int]
) -> onnx.ModelProto:
    """Export `module` by tracing it on `example`. `time_axes` maps input names to their dynamic axis."""
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The caller's parity check detects incorrect traces.
        torch.onnx.export(
            module.eval(),
            tuple(example.values()),
            buffer,  # type: ignore[arg-type]
            input_names=list(example),
            output_names=list(outputs),
            dynamic_axes={name: {axis: f"{name}_length"} for name, axis in time_axes.items()},
            opset_version=OPSET_VERSION,
            dynamo=False,  # The dynamo exporter makes the sequence length of recurrent layers static.
        )
    return onnx.load_from_string(buffer.getvalue())


def quantize_graph(model: onnx.ModelProto, weight_names: Collection[str]) -> onnx.ModelProto:
    """Convert each MatMul with one of `weight_names` to dynamic int8, in place.

    The replacement uses standard operators, which ONNX Runtime fuses.
    """
    graph, nodes, quantized_inputs = model.graph, [], set()
    for tensor in [tensor for tensor in graph.initializer if tensor.name in weight_names]:
        integers, scale = quantize_matrix(numpy_helper.to_array(tensor))
        graph.initializer.append(numpy_helper.from_array(scale, f"{tensor.name}.scale"))
        tensor.CopyFrom(numpy_helper.from_array(integers, tensor.name))
    for node in graph.node:
        if node.op_type != "MatMul" or node.input[1] not in weight_names:
            nodes.append(node)
            continue
        (x, w), (y,) = node.input, node.output  # y = x @ w
        if x not in quantized_inputs:
            quantized_inputs.add(x)
            nodes.append(make_node("DynamicQuantizeLinear", [x], [f"{x}.bytes", f"{x}.scale", f"{x}.zero"]))
        nodes += [
            make_node("MatMulInteger", [f"{x}.bytes", w, f"{x}.zero"], [f"{y}.sums"]),
            make_node("Cast", [f"{y}.sums"], [f"{y}.floats"], to=onnx.TensorProto.FLOAT),
            make_node("Mul", [f"{x}.scale", f"{w}.scale"], [f"{y}.scale"]),
            make_node("Mul", [f"{y}.floats", f"{y}.scale"], [y]),
        ]
    del graph.node[:]
    graph.node.extend(nodes)
    return model


def merge_graphs(encoder: onnx.ModelProto, head: onnx.ModelProto) -> onnx.ModelProto:
    """Connect each input of `head` to the output or input of `encoder` that has the same name."""
    encoder, head = copy.deepcopy(encoder), copy.deepcopy(head)
    # Without name_map, loop bodies keep the unprefixed names of the outer graph's initializers.
    name_map = {tensor.name: HEAD_PREFIX + tensor.name for tensor in head.graph.initializer}
    compose.add_prefix_graph(
        head.graph, HEAD_PREFIX, rename_inputs=False, rename_outputs=False, inplace=True, name_map=name_map
    )
    head_input_names = {graph_input.name for graph_input in head.graph.input}
    connections = [
        value for value in (*encoder.graph.output, *encoder.graph.input) if value.name in head_input_names
    ]
    del encoder.graph.output[:]
    encoder.graph.output.extend(connections)
    return compose.merge_models(encoder, head, [(value.name, value.name) for value in connections])
