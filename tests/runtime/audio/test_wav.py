import io
import struct

import numpy as np
import pytest

from tests.support.audio import encode_audio, make_id3_tag
from tests.support.containers import make_chunk, make_wav
from tonewise import InputError
from tonewise.runtime.audio.recording import Recording, read_audio

SAMPLES = np.random.default_rng(0).integers(-9000, 9000, 32000).astype("<i2")
DATA = SAMPLES.tobytes()
INFO_CHUNK = make_chunk(b"LIST", b"INFO" + make_chunk(b"ICMT", b"comment" * 301))
TRAILERS = {
    "none": b"",
    "info": INFO_CHUNK,
    "several": make_chunk(b"id3 ", make_id3_tag(DATA[:5001])) + make_chunk(b"Xyz1", DATA) + INFO_CHUNK,
    "id3v1": b"TAG" + b"x" * 125,
    "info and zeros": INFO_CHUNK + bytes(5000),
}


def assert_samples(audio, expected=SAMPLES):
    assert np.array_equal(read_audio(audio) * 32768, expected)


@pytest.mark.parametrize("trailer", TRAILERS)
@pytest.mark.parametrize("size", [len(DATA), 0, 2, 20_000, 20_001, 2**31 - 1, 2**32 - 1])
def test_reads_all_samples_and_no_metadata_for_any_declared_size(size, trailer):
    assert_samples(make_wav(DATA, size=size) + TRAILERS[trailer])


@pytest.mark.parametrize(
    "trailer", [make_chunk(b"Xyz1", DATA), INFO_CHUNK[:900], b"\1\2\3", b"\xff" * 9000], ids=len
)
def test_ignores_unknown_or_truncated_metadata_and_padding(trailer):
    assert_samples(make_wav(DATA) + trailer)


@pytest.mark.parametrize("has_pad_byte", [True, False])
def test_odd_data_size(has_pad_byte):
    wav = make_wav(DATA[:1001], bit_depth=8)[: None if has_pad_byte else -1]
    assert len(read_audio(wav + make_chunk(b"Xyz1", DATA))) == 1001


@pytest.mark.parametrize("trailer", [b"", INFO_CHUNK], ids=len)
def test_size_that_wrapped_past_4_gb(tmp_path, trailer):
    with (path := tmp_path / "long.wav").open("wb") as file:
        file.write(make_wav(DATA))
        file.seek(44 + 2**32)  # A sparse file.
        file.write(DATA + trailer)
    recording = Recording(path)
    next(recording.read_blocks())
    assert recording.duration_s == pytest.approx(2**31 / 16000 + 2)
    assert np.array_equal(read_audio(path, start=2**31 / 16000) * 32768, SAMPLES)


def test_trailing_zeros_take_few_reads():
    class CountingFile(io.BytesIO):
        seek_count = 0

        def seek(self, *arguments):
            self.seek_count += 1
            return super().seek(*arguments)

    assert_samples(file := CountingFile(make_wav(DATA) + bytes(40 << 20)))
    assert file.seek_count < 200


def test_header_followed_by_zeros_is_an_error():
    with pytest.raises(InputError, match="no data chunk"):
        read_audio(make_wav(DATA)[:36] + bytes(10 << 20))


def test_rf64_and_leading_id3_tag():
    assert_samples(encode_audio(SAMPLES / 32768, rf64="always") + bytes(9000))
    assert_samples(make_id3_tag(b"png") + make_wav(DATA, size=100))


def test_concatenated_files():
    assert_samples(make_wav(DATA) + INFO_CHUNK + make_wav(DATA), np.tile(SAMPLES, 2))
    with pytest.raises(InputError, match="another sample format"):
        read_audio(make_wav(DATA) + make_wav(DATA, channel_count=2))


@pytest.mark.parametrize(
    ("tag", "bit_depth", "data"),
    [
        (1, 16, SAMPLES.astype(">i2")),
        (1, 24, (SAMPLES.astype("i4") << 16).astype(">i4").view("u1").reshape(-1, 4)[:, :3]),
        (1, 32, (SAMPLES.astype("i4") << 16).astype(">i4")),
        (3, 32, (SAMPLES / 32768).astype(">f4")),
        (3, 64, (SAMPLES / 32768).astype(">f8")),
    ],
)
def test_big_endian(tag, bit_depth, data):
    assert_samples(make_wav(data.tobytes(), tag=tag, bit_depth=bit_depth, order=">"))
    stereo, extension = np.repeat(data, 2, axis=0).tobytes(), struct.pack(">HHIH14x", 22, bit_depth, 0, tag)
    assert_samples(
        make_wav(
            stereo, size=96, tag=0xFFFE, bit_depth=bit_depth, channel_count=2, order=">", extension=extension
        )
    )


def test_compressed_big_endian_is_an_error():
    with pytest.raises(InputError, match="got format tag 17"):
        read_audio(make_wav(DATA, tag=17, bit_depth=4, order=">"))
