import numpy as np
from onnx import parser

from tonewise.runtime.utils.onnx_session import open_session
from tonewise.training.export.graph import merge_graphs

HEADER = '<ir_version: 9, opset_import: ["" : 20]>'
ENCODER = """
encoder (float[2] waveform) => (float[2] statistics, float[2] frames) {
    statistics = Neg(waveform)
    frames = Abs(waveform)
}
"""
HEAD = """
head (float[2] statistics, float[2] waveform) => (float[2] scores) <float gain = {3}, int64 count = {2}> {
    product = Mul(statistics, waveform)
    scores = Loop(count, "", product) <
        body = step (int64 index, bool running, float[2] state) => (bool next_running, float[2] next_state) {
            next_running = Identity(running)
            next_state = Mul(state, gain)
        }
    >
}
"""


def test_merges_head_with_shared_input_and_loop():
    encoder, head = parser.parse_model(HEADER + ENCODER), parser.parse_model(HEADER + HEAD)
    session = open_session(merge_graphs(encoder, head).SerializeToString())
    (scores,) = session.run(None, {"waveform": np.array([1, 2], np.float32)})
    assert scores.tolist() == [-9, -36]
    assert encoder == parser.parse_model(HEADER + ENCODER)  # FrontEnd caches and reuses this graph.
