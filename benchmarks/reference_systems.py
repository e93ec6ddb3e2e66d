"""Single-threaded reference systems for 16 kHz audio. Their heads are untrained: only speed is measured.

As a script, `reference_systems.py NAME FILE.wav` performs one cold start.
"""

import sys
import warnings
import wave
from collections.abc import Callable
from typing import Any

from common import BUILD_DIRECTORY, SAMPLE_RATE

# isort: split
import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float32]  # Redefined, because importing Tonewise would count toward a cold start.
System = Callable[[Samples], object]

WAV2VEC2_MODEL_ID = "facebook/wav2vec2-base-960h"
WHISPER_MODEL_ID = "openai/whisper-base"
INT8_MODEL_PATH = BUILD_DIRECTORY / "wav2vec2-int8.onnx"


def load_opensmile() -> System:
    import opensmile

    extractor = opensmile.Smile(opensmile.FeatureSet.ComParE_2016, opensmile.FeatureLevel.Functionals)
    return lambda samples: extractor(samples, SAMPLE_RATE)


def load_wav2vec2_int8() -> System:
    import onnxruntime

    if not INT8_MODEL_PATH.exists():
        _export_int8_model()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(INT8_MODEL_PATH, options, providers=["CPUExecutionProvider"])
    return lambda samples: session.run(None, {"samples": _standardize_waveform(samples)})


def load_wav2vec2() -> System:
    import torch

    model = _load_wav2vec2_classifier()
    return torch.inference_mode()(
        lambda samples: model(torch.from_numpy(_standardize_waveform(samples))).logits
    )


def load_whisper_encoder() -> System:
    import torch

    transformers = _import_transformers()
    encoder = transformers.WhisperModel.from_pretrained(WHISPER_MODEL_ID).encoder.eval()
    feature_extractor = transformers.WhisperFeatureExtractor()
    return torch.inference_mode()(
        lambda samples: encoder(
            feature_extractor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features
        )
    )


REFERENCE_SYSTEMS = {
    "openSMILE ComParE, no classifier": load_opensmile,
    "wav2vec2-base, ONNX int8": load_wav2vec2_int8,
    "wav2vec2-base, transformers": load_wav2vec2,
    "Whisper-base encoder, 30 s": load_whisper_encoder,
}


def _standardize_waveform(samples: Samples) -> Samples:
    return np.asarray((samples - samples.mean()) / (samples.std() + 1e-7))[None]


def _import_transformers() -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def _load_wav2vec2_classifier() -> Any:
    return (
        _import_transformers()
        .Wav2Vec2ForSequenceClassification.from_pretrained(WAV2VEC2_MODEL_ID, num_labels=7)
        .eval()
    )


def _export_int8_model() -> None:
    import torch
    from onnxruntime.quantization import quantize_dynamic

    from tonewise.runtime.utils.files import write_atomically

    BUILD_DIRECTORY.mkdir(parents=True, exist_ok=True)
    float_model_path = INT8_MODEL_PATH.with_name("wav2vec2-fp32.onnx")
    with warnings.catch_warnings(action="ignore"):
        axes = {"samples": {1: "length"}}
        torch.onnx.export(
            _load_wav2vec2_classifier(),
            (torch.zeros(1, SAMPLE_RATE),),
            float_model_path,
            input_names=["samples"],
            dynamic_axes=axes,
            dynamo=False,
        )
    with write_atomically(INT8_MODEL_PATH) as temporary_path:
        # MatMul only: int8 convolutions are slower than float32 ones.
        quantize_dynamic(float_model_path, temporary_path, op_types_to_quantize=["MatMul"])
    float_model_path.unlink()


if __name__ == "__main__":
    with wave.open(sys.argv[2]) as file:
        waveform = np.frombuffer(file.readframes(file.getnframes()), "<i2") / np.float32(32768)
    REFERENCE_SYSTEMS[sys.argv[1]]()(waveform)
