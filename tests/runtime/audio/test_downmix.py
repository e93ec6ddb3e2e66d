import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.audio import encode_audio, read_emodb_clip
from tonewise.runtime.audio.downmix import Downmixer
from tonewise.runtime.audio.pcm import Encoding, PcmDecoder
from tonewise.runtime.audio.recording import read_audio

NOISE = np.random.default_rng(0).normal(0, 0.1, 16000).astype(np.float32)


@pytest.fixture(scope="module")
def speech(data):
    return np.concatenate([read_emodb_clip(data, name) for name in ("03a02Nc", "08a01Wa", "03a04Ta")])


@pytest.mark.parametrize("gains", [(1, -1), (1, -0.8), (0, 1, -1), (1, 1, -1, -1), (1, -1, 0, 0, 0, 0)])
def test_opposite_polarity_does_not_cancel(gains):
    mix = Downmixer(16000).push(np.outer(gains, NOISE).astype(np.float32))
    assert np.abs(mix[8000:]).mean() > 0.3 * np.abs(NOISE).mean()


def test_follows_polarity_changes():
    polarity = np.repeat(np.float32([1, -1, 1, -1]), 4000)
    mix = Downmixer(16000).push(np.stack([NOISE, polarity * NOISE]))
    assert np.array_equal(mix.reshape(4, -1)[:, 1600:], NOISE.reshape(4, -1)[:, 1600:])


@pytest.mark.parametrize("delay_samples", [0, 4, 16, 32, 64, 160, 16000])
def test_ordinary_stereo_is_the_exact_mean(speech, delay_samples):
    channels = np.stack([speech + 0.01, np.roll(speech, delay_samples) - 0.01])
    assert np.array_equal(Downmixer(16000).push(channels), channels.mean(axis=0))


@given(st.lists(st.integers(0, 16000)))
def test_output_is_independent_of_chunking(split_offsets):
    channels = np.stack([NOISE, np.repeat(np.float32([-0.9, 1, 0, -1]), 4000) * NOISE])
    downmixer = Downmixer(16000)
    chunks = [downmixer.push(chunk) for chunk in np.split(channels, sorted(split_offsets), axis=1)]
    assert np.array_equal(np.concatenate(chunks), Downmixer(16000).push(channels))


def test_files_arrays_and_streams_agree(speech, recognizer):
    stereo = np.stack([speech, -speech], axis=1)
    expected = list(recognizer.timeline(stereo, sample_rate=16000))
    assert [span.emotion for span in expected] == [
        span.emotion for span in recognizer.timeline(speech, sample_rate=16000)
    ]
    stream = recognizer.stream()
    assert [
        span for chunk in np.array_split(stereo, 77) for span in stream.push(chunk)
    ] + stream.finish() == expected
    mix = read_audio(stereo, sample_rate=16000)
    assert np.array_equal(read_audio(encode_audio(stereo, "wav", "pcm_f32le", layout="stereo")), mix)
    assert np.array_equal(PcmDecoder(Encoding.FLOAT32, 2).decode(stereo.tobytes()), mix)
    assert read_audio(encode_audio(stereo, "ipod", "aac", 44_100, "stereo")).std() > 0.8 * speech.std()
