import numpy as np
import onnxruntime
import pytest

from tests.support.audio import SAMPLE_RATE, read_emodb_clip
from tonewise.runtime.vad.features import VAD_FEATURE_DIM, VadFeatureExtractor
from tonewise.runtime.vad.model import LONG_LOOKAHEAD_FRAMES, SHORT_LOOKAHEAD_FRAMES, VAD_STATE_DIM
from tonewise.training import loop
from tonewise.training.augmentation.transforms import generate_rir
from tonewise.training.vad.mixtures import MixtureGenerator
from tonewise.training.vad.sources import SourceAudio
from tonewise.training.vad.train import PADDING_SAMPLES, VadModule, train_vad

INITIAL_STATE = np.zeros((1, 1, VAD_STATE_DIM), np.float32)


def make_sources(data, clip_name="03a01Wa"):
    clip = read_emodb_clip(data, clip_name)
    tone = np.sin(2 * np.pi * 200 * np.arange(2 * SAMPLE_RATE) / SAMPLE_RATE).astype(np.float32)
    rirs = [generate_rir(np.random.default_rng(0))]
    return SourceAudio(
        speech_pools=[[clip]], high_arousal_clips=[clip], noises=[tone], music=[tone], rirs=rirs
    )


def test_learns_to_detect_unseen_speaker(data, tmp_path, monkeypatch):
    monkeypatch.setattr("tonewise.training.vad.train.BATCH_SIZE", 16)
    train_vad(make_sources(data), tmp_path / "vad.onnx", mixture_count=192, step_count=100)
    session = onnxruntime.InferenceSession(tmp_path / "vad.onnx")
    rng = np.random.default_rng(1)
    generator = MixtureGenerator(make_sources(data, "16a01Wb"), 16, rng)
    probabilities, labels = [], []
    for index in range(16):
        waveform, frame_labels = generator.generate_mixture(rng, has_speech=index % 2 == 0)
        features = VadFeatureExtractor().push(np.pad(waveform, (0, PADDING_SAMPLES)))
        probabilities.append(
            session.run(None, {"features": features[:, None], "state": INITIAL_STATE})[0][:, 0]
        )
        labels.append(frame_labels)
    for output_index, lookahead in enumerate((SHORT_LOOKAHEAD_FRAMES, LONG_LOOKAHEAD_FRAMES)):
        scores, is_speech = (
            np.array(probabilities)[:, lookahead:, output_index],
            np.array(labels)[:, :-lookahead],
        )
        # An untrained network scores speech and non-speech frames alike.
        assert scores[is_speech].mean() - scores[~is_speech].mean() > 0.25


def test_exported_model_is_invariant_to_chunking(data, tmp_path):
    train_vad(make_sources(data), tmp_path / "vad.onnx", mixture_count=8, step_count=3)
    session = onnxruntime.InferenceSession(tmp_path / "vad.onnx")
    features = np.random.default_rng(0).normal(size=(30, 1, VAD_FEATURE_DIM)).astype(np.float32)
    expected, _ = session.run(None, {"features": features, "state": INITIAL_STATE})
    _, state = session.run(None, {"features": features[:11], "state": INITIAL_STATE})
    actual, _ = session.run(None, {"features": features[11:], "state": state})
    assert np.allclose(actual, expected[11:], atol=1e-5)


@pytest.mark.parametrize(
    ("interrupted_step", "expected_steps"),
    [(4, [1, 2, 3, 4, 4, 5, 6, 1, 2]), (7, [1, 2, 3, 4, 5, 6, 1, 1, 2])],
)
def test_resumed_run_matches_uninterrupted_run(interrupted_step, expected_steps, data, tmp_path, monkeypatch):
    monkeypatch.setattr("tonewise.training.vad.train.BATCH_SIZE", 4)
    monkeypatch.setattr(loop, "STEPS_PER_EPOCH", 3)
    monkeypatch.setattr(loop, "CHECKPOINT_INTERVAL_S", 0)
    sources, reported_steps = make_sources(data), []

    def interrupt_once(task, completed_count, total):
        if task == VadModule.task:
            reported_steps.append(completed_count)
            if len(reported_steps) == interrupted_step:
                raise KeyboardInterrupt

    options = {"mixture_count": 4, "step_count": 8}
    with pytest.raises(KeyboardInterrupt):
        train_vad(sources, tmp_path / "resumed.onnx", progress=interrupt_once, **options)
    train_vad(sources, tmp_path / "resumed.onnx", progress=interrupt_once, **options)
    train_vad(sources, tmp_path / "expected.onnx", **options)
    assert reported_steps == expected_steps
    assert (tmp_path / "resumed.onnx").read_bytes() == (tmp_path / "expected.onnx").read_bytes()
