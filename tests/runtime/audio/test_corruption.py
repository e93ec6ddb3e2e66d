import numpy as np
import pytest

from tests.runtime.audio.formats import AUDIO_FORMATS, NOISE
from tests.support.audio import (
    SAMPLE_RATE,
    encode_audio,
    make_id3_tag,
)
from tonewise import InputError
from tonewise.runtime.audio.recording import read_audio


@pytest.mark.parametrize("format_name", ["24 bit", "flac", "mp3", "raw aac", "ogg", "webm"])
def test_decodes_truncated_file(format_name):
    data = encode_audio(NOISE, *AUDIO_FORMATS[format_name])
    assert len(read_audio(data[: len(data) // 2 | 1])) / SAMPLE_RATE == pytest.approx(6, abs=1.1)


def test_rejects_m4a_truncated_before_index():
    with pytest.raises(InputError, match="truncated"):
        read_audio(encode_audio(NOISE[:SAMPLE_RATE], *AUDIO_FORMATS["m4a"])[:5000])


def test_accepts_tags_and_padding_in_raw_aac():
    tag, frames = make_id3_tag(bytes(50_000)), encode_audio(NOISE[:SAMPLE_RATE], *AUDIO_FORMATS["raw aac"])
    assert len(read_audio(2 * (tag + frames) + bytes(50_000))) / SAMPLE_RATE == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize("filler", ["zeros", "garbage"])
@pytest.mark.parametrize("format_name", ["flac", "mp3", "m4a", "raw aac", "ogg", "webm"])
def test_detects_mid_file_corruption(format_name, filler):
    data = bytearray(encode_audio(NOISE, *AUDIO_FORMATS[format_name]))
    third_bytes = len(data) // 3
    data[third_bytes : 2 * third_bytes] = (
        bytes(third_bytes) if filler == "zeros" else np.random.default_rng(0).bytes(third_bytes)
    )
    with pytest.raises(InputError, match="corrupt"):
        read_audio(bytes(data))
