"""ONNX Runtime sessions that add no threads, logging or telemetry to the host process."""

import os
from pathlib import Path

import onnxruntime
from onnxruntime import InferenceSession

WEIGHTS_DIRECTORY = Path(__file__).parents[2] / "weights"


def open_session(model: Path | bytes) -> InferenceSession:
    """Open a session that runs on the calling thread. A thread pool would spin, and not survive a fork."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_mem_pattern = False  # It would cache an allocation plan for every input length.
    options.log_severity_level = 4  # Fatal only: errors are raised as exceptions.
    options.add_session_config_entry("session.load_model_format", "ONNX")  # Ignore the file's suffix.
    if isinstance(model, Path) and not str(model).isascii():  # ONNX Runtime assumes that paths are UTF-8.
        model = model.read_bytes()
    # ONNX Runtime reads the variable on import, which may have happened before Tonewise set it.
    if os.environ.get("ORT_DISABLE_TELEMETRY") == "1":
        onnxruntime.disable_telemetry_events()
    # The fallback would print a failure on stdout and retry.
    return InferenceSession(model, options, providers=["CPUExecutionProvider"], enable_fallback=False)
