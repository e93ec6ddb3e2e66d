from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.speech import encode_audio, encode_wav
from tonewise import InputError
from tonewise.runtime.audio.pcm import Encoding, PcmDecoder
from tonewise.runtime.audio.recording import read_audio


def test_mulaw_matches_ffmpeg():
    codes = bytes(range(256))
    au_file = b".snd" + np.array([24, 256, 1, 16000, 1], ">u4").tobytes() + codes
    assert np.array_equal(PcmDecoder(Encoding.MULAW).decode(codes), read_audio(au_file))


@given(st.sampled_from(Encoding), st.integers(1, 3), st.lists(st.integers(0, 240)))
def test_output_is_independent_of_chunking(encoding, channel_count, split_offsets):
    data = np.linspace(-1, 1, 60, dtype="<f4").tobytes()
    decoder, boundaries = PcmDecoder(encoding, channel_count), [0, *sorted(split_offsets), None]
    chunks = [decoder.decode(data[start:end]) for start, end in pairwise(boundaries)]
    assert np.array_equal(np.concatenate(chunks), PcmDecoder(encoding, channel_count).decode(data))


def test_downmixes_channels():
    stereo = np.array([[1000, 3000], [-2000, 0]], "<i2").tobytes()
    assert (PcmDecoder(Encoding.PCM16, 2).decode(stereo) * 32768).tolist() == [2000, -1000]


@pytest.mark.parametrize(("container", "codec"), [("webm", "libopus"), ("flac", "flac"), ("mp3", "mp3")])
def test_rejects_container_formats(container, codec):
    for content in (encode_audio(np.zeros(1600, "<i2"), container, codec), encode_wav(np.zeros(1600))):
        with pytest.raises(InputError, match="not raw samples"):
            PcmDecoder().decode(content)
