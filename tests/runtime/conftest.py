import numpy as np
import pytest

from tests.support.audio import make_silence, read_emodb_clip


@pytest.fixture(scope="session")
def angry_waveform(data):
    return 0.8 * read_emodb_clip(data, "03a01Wa")


@pytest.fixture(scope="session")
def speech_waveform(data, angry_waveform):
    """Three utterances. The last one exceeds the maximum segment length."""
    clip_names = ("03a02Nc", "03a04Nc", "03a05Nd", "03a07Nc")
    continuous_speech = [read_emodb_clip(data, name)[1600:-1600] for name in clip_names]
    neutral_waveform = read_emodb_clip(data, "08a01Na")
    return np.concatenate(
        [
            make_silence(0.5),
            angry_waveform,
            make_silence(1),
            neutral_waveform,
            make_silence(0.8),
            *continuous_speech,
        ]
    )
