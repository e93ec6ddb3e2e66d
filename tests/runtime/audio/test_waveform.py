import numpy as np
import pytest

from tests.runtime.audio.formats import NOISE
from tests.support.audio import (
    SAMPLE_RATE,
)
from tonewise import UsageError
from tonewise.runtime.audio.recording import read_audio


@pytest.mark.parametrize(
    ("array", "sample_rate"),
    [
        (NOISE, None),
        (NOISE, 16),
        (np.zeros((2, 2, 2)), SAMPLE_RATE),
        (np.zeros((99, 99)), SAMPLE_RATE),
        (None, SAMPLE_RATE),
        ((SAMPLE_RATE, NOISE), SAMPLE_RATE),
    ],
)
def test_rejects_invalid_array_or_sample_rate(array, sample_rate):
    with pytest.raises(UsageError):
        read_audio(array, sample_rate=sample_rate)


@pytest.mark.parametrize("buffer_type", [bytes, bytearray, memoryview])
def test_stream_rejects_bytes(recognizer, buffer_type):
    with pytest.raises(UsageError, match="frombuffer"):
        recognizer.stream().push(buffer_type(bytes(640)))
