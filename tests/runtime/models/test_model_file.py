import ast
import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest

from tests.support.audio import SAMPLE_RATE
from tests.support.paths import REPOSITORY_ROOT
from tonewise import ModelError, Recognizer
from tonewise.runtime.models.assembly import ENCODER_PREFIX
from tonewise.runtime.models.card import ModelCard, SpeakerNormalizationParameters, summarize_card
from tonewise.runtime.models.registry import DEFAULT_SKELETON_PATH, get_model_path
from tonewise.runtime.utils.onnx_session import open_session
from tonewise.runtime.vad.model import VAD_MODEL_PATH


def test_package_excludes_encoder_weights_and_meets_size_limits():
    assert sum(path.stat().st_size for path in DEFAULT_SKELETON_PATH.parent.iterdir()) <= 5e6
    initializers = onnx.load(DEFAULT_SKELETON_PATH).graph.initializer
    encoder_tensors = [tensor for tensor in initializers if tensor.name.startswith(ENCODER_PREFIX)]
    assert len(encoder_tensors) > 60
    assert not any(tensor.raw_data for tensor in encoder_tensors)
    assert get_model_path().stat().st_size <= 25e6


def test_int8_weights_cannot_overflow_16_bit_accumulator():
    graph = onnx.load(get_model_path()).graph
    matrices = [
        onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer if tensor.data_type == tensor.INT8
    ]
    assert matrices
    assert 2 * 255 * max(int(np.abs(matrix).max()) for matrix in matrices) < 2**15
    assert {node.domain for node in graph.node} == {""}


def test_documented_example_needs_only_onnxruntime(tmp_path, recognizer, angry_waveform):
    page = (REPOSITORY_ROOT / "docs" / "model-file.md").read_text("utf-8")
    (example,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert len([line for line in example.splitlines() if line]) == 5
    shutil.copyfile(get_model_path(), tmp_path / "model.onnx")
    script = "import sys; sys.modules.update(tonewise=None, onnx=None)\n" + re.sub(
        r"samples = .*", "samples = numpy.frombuffer(sys.stdin.buffer.read(), 'float32')[None]", example
    )
    stdout = subprocess.check_output(
        [sys.executable, "-c", script], input=angry_waveform.tobytes(), cwd=tmp_path
    )
    expected = recognizer.classify(angry_waveform, sample_rate=SAMPLE_RATE, detect_speech=False).probabilities
    assert ast.literal_eval(stdout.decode()) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("name", ["model.ort", "głos", "A\u0308rger.onnx", os.fsdecode(b"\xff.onnx")])
def test_loads_model_with_any_filename(tmp_path, recognizer, name):
    assert Recognizer(shutil.copyfile(get_model_path(), tmp_path / name)).card == recognizer.card


def test_runs_from_non_ascii_directory_in_c_locale(tmp_path, data):
    directory = tmp_path / "żółć A\u0308"
    shutil.copytree(DEFAULT_SKELETON_PATH.parents[1], directory / "tonewise")
    shutil.copy(get_model_path(), directory)
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    environment = os.environ | locale | {"TONEWISE_CACHE": str(directory), "HF_HUB_OFFLINE": "1"}
    command = [sys.executable, "-m", "tonewise", "analyze", data / "emodb/wav/03a01Wa.flac", "--format=jsonl"]
    assert json.loads(subprocess.check_output(command, cwd=directory, env=environment))["emotion"] == "angry"


@pytest.mark.parametrize(("setting", "expected_call_count"), [("1", 1), ("0", 0)])
def test_disables_telemetry_events_unless_opted_in(monkeypatch, setting, expected_call_count):
    calls = []
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", setting)  # ONNX Runtime already read it, as 1, on import.
    monkeypatch.setattr(onnxruntime, "disable_telemetry_events", lambda: calls.append(True))
    open_session(VAD_MODEL_PATH)
    assert len(calls) == expected_call_count


def test_normalization_parameters_use_format_1_keys():
    parameters = SpeakerNormalizationParameters(
        exempt_class_index=0,
        logit_bias=[1, 2],
        mean_subtraction_weight=3,
        prior_count=4,
        emotion_weights=[5, 6],
        gate_midpoint=7,
    )
    card = ModelCard("test", "default", ["angry", "sad"], 0.5, 0.2, 6, self_baseline=parameters)
    expected = {"spared": 0, "lean": [1, 2], "pull": 3, "doubt": 4, "alarm": [5, 6], "tolerance": 7}
    assert json.loads(card.to_json())["self_baseline"] == summarize_card(card)["self_baseline"] == expected
    assert ModelCard.from_json(card.to_json()) == card


def serialize_model_with_card(**card_changes):
    model = onnx.load(get_model_path())
    (entry,) = (entry for entry in model.metadata_props if entry.key == "tonewise")
    entry.value = json.dumps(json.loads(entry.value) | card_changes)
    return model.SerializeToString()


@pytest.mark.parametrize(
    ("make_content", "message"),
    [
        (lambda: b"", "truncated"),
        (lambda: get_model_path().read_bytes()[:5_000_000], "truncated"),
        (lambda: VAD_MODEL_PATH.read_bytes(), "not a Tonewise model"),
        (lambda: serialize_model_with_card(format_version=99), "got 99; upgrade Tonewise"),
        (lambda: serialize_model_with_card(inputs={"cochleagram": {}}), "cochleagram.*upgrade Tonewise"),
        (lambda: serialize_model_with_card(scores=3), "invalid model card"),
        (lambda: serialize_model_with_card(labels=[]), "invalid model card: labels"),
        (lambda: serialize_model_with_card(labels=["calm", "cross"]), "invalid model card: self_baseline"),
        (lambda: serialize_model_with_card(self_baseline={"pull": 1}), "invalid model card: self_baseline"),
        (lambda: serialize_model_with_card(inputs={}), "'waveform' is missing from the card's inputs"),
        (lambda: serialize_model_with_card(max_window_s="long"), "invalid model card"),
    ],
)
def test_rejects_invalid_model_file(tmp_path, make_content, message):
    (path := tmp_path / "bad.onnx").write_bytes(make_content())
    with pytest.raises(ModelError, match=rf"bad.onnx: .*{message}"):
        Recognizer(path)
