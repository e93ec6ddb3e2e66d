import numpy as np
import pytest

from tests.support.speech import encode_wav
from tonewise.runtime.audio.recording import read_audio
from tonewise.runtime.formats.preview import PreviewEncoder


def test_mp3_and_peaks_are_time_aligned():
    waveform = np.zeros((2, 80_000))
    waveform[1, 48_000:48_100] = 16_000 * np.sin(np.arange(100))
    preview = PreviewEncoder(encode_wav(*waveform), split_channels=True)
    decoded = read_audio(b"".join(preview.encode_mp3()))
    assert np.abs(decoded).argmax() == pytest.approx(48_050, abs=60)
    assert [np.flatnonzero(np.array(peaks)).tolist() for peaks in preview.peaks] == [[], [300]]
