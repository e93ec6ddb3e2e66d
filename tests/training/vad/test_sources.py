import numpy as np

from tests.support.audio import SAMPLE_RATE, read_emodb_clip
from tonewise.training.vad.sources import compute_speech_labels


def test_labels_speech_and_not_padding(data):
    labels = compute_speech_labels(np.pad(read_emodb_clip(data, "03a01Wa"), SAMPLE_RATE))
    assert not labels[:45].any() and not labels[-45:].any() and labels[60:125].all()
