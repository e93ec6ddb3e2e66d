import numpy as np
import pytest
import torch

from tests.support.audio import SAMPLE_RATE, read_emodb_clip
from tonewise.runtime.models.whisper import REVISIONS
from tonewise.training.encoders.whisper import FrozenEncoder
from tonewise.training.front_end import Encoder, FrontEnd


@pytest.fixture
def samples(data):
    samples = np.resize(read_emodb_clip(data, "03a01Wa"), 30 * SAMPLE_RATE)
    return (samples - samples.mean()) * 0.1 / samples.std()


@torch.no_grad()
def test_matches_transformers_encoder(samples):
    from transformers import WhisperFeatureExtractor, WhisperModel

    encoder = FrozenEncoder("tiny", 2, 0)
    reference = WhisperModel.from_pretrained("openai/whisper-tiny", revision=REVISIONS["tiny"]).encoder
    mel = WhisperFeatureExtractor()(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features
    assert torch.allclose(encoder.mel(torch.tensor(samples)[None])[0, 2:2998], mel[0].T[2:2998], atol=2e-3)
    frames = encoder.whisper(mel.transpose(1, 2))
    for layer in encoder.whisper.layers:
        frames, _ = layer(frames)
    assert torch.allclose(frames, reference(mel, output_hidden_states=True).hidden_states[2], atol=1e-3)


@torch.no_grad()
def test_int8_graph_approximates_float_encoder(samples):
    encoder = FrozenEncoder("tiny", 2, 1)
    front_end = FrontEnd([Encoder(size="tiny", layers=2, halve_after=1)], 0.2)
    for sample_count in (3200, 3360, 16_001, 96_000):
        segment = samples[4000 : 4000 + sample_count]
        expected = encoder(torch.tensor(segment[None]))[0][0].numpy()
        assert np.corrcoef(front_end(segment)["statistics"], expected)[0, 1] > 0.995
