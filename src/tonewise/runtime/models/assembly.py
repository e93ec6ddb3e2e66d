"""Assembling a model from its skeleton: an ONNX graph whose pretrained Whisper tensors are empty."""

import hashlib
from collections.abc import Collection
from pathlib import Path

import onnx
from onnx import numpy_helper

from tonewise.runtime.errors import ModelError
from tonewise.runtime.models.lora import LoraAdapters
from tonewise.runtime.models.quantization import quantize_matrix
from tonewise.runtime.models.whisper import CHECKPOINT_FILENAME, Tensors, read_encoder_weights
from tonewise.runtime.utils.progress import ProgressCallback, ignore_progress

# Initializer name prefixes and metadata keys, as stored in skeletons.
ENCODER_PREFIX = "whisper."
ADAPTER_PREFIX = "adapter."
ENCODER_SIZE_KEY = "whisper_size"
ENCODER_HASH_KEY = "whisper_sha256"


def insert_encoder_weights(
    skeleton: onnx.ModelProto,
    *,
    whisper_directory: Path | None = None,
    progress: ProgressCallback = ignore_progress,
) -> onnx.ModelProto:
    """Read and verify Whisper's tensors, merge the LoRA adapters, quantize, and store them in `skeleton`."""
    metadata = {entry.key: entry.value for entry in skeleton.metadata_props}
    size = metadata[ENCODER_SIZE_KEY]
    tensors = read_encoder_weights(
        size, list_encoder_tensors(skeleton).__contains__, directory=whisper_directory, progress=progress
    )
    if hash_tensors(tensors) != metadata[ENCODER_HASH_KEY]:
        raise ModelError(
            f"{CHECKPOINT_FILENAME}: SHA-256 mismatch; the file is corrupt, or not from openai/whisper-{size}"
        )
    initializers = {initializer.name: initializer for initializer in skeleton.graph.initializer}
    for tensor_name, tensor in _pop_adapters(skeleton).merge_into(tensors).items():
        name = ENCODER_PREFIX + tensor_name
        if (scale_name := f"{name}.scale") in initializers:
            tensor, scales = quantize_matrix(tensor)  # type: ignore[assignment]
            initializers[scale_name].CopyFrom(numpy_helper.from_array(scales, scale_name))
        initializers[name].CopyFrom(numpy_helper.from_array(tensor, name))
    return skeleton


def list_encoder_tensors(skeleton: onnx.ModelProto) -> Collection[str]:
    names = (initializer.name for initializer in skeleton.graph.initializer)
    return {name.removeprefix(ENCODER_PREFIX) for name in names if name.startswith(ENCODER_PREFIX)}


def hash_tensors(tensors: Tensors) -> str:
    return hashlib.sha256(b"".join(tensors[name].tobytes() for name in sorted(tensors))).hexdigest()


def _pop_adapters(skeleton: onnx.ModelProto) -> LoraAdapters:
    initializers, tensors = skeleton.graph.initializer, {}
    while initializers[-1].name.startswith(ADAPTER_PREFIX):
        initializer = initializers.pop()
        tensors[initializer.name.removeprefix(ADAPTER_PREFIX)] = numpy_helper.to_array(initializer)
    return LoraAdapters(tensors)
