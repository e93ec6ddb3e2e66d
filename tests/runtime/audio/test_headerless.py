import numpy as np
import pytest

from tests.support.audio import encode_audio
from tonewise import InputError, UsageError
from tonewise.runtime.audio.recording import read_audio

TONE = (0.3 * np.sin(2 * np.pi * 400 * np.arange(48000) / 16000)).astype(np.float32)


@pytest.mark.parametrize(
    ("suffix", "encoding", "arguments"),
    [
        (".ul", "mulaw", ("mulaw", "pcm_mulaw", 8000)),
        (".ALAW", "alaw", ("alaw", "pcm_alaw", 8000)),
        (".sln", "pcm16", ("s16le", "pcm_s16le", 8000)),
        (".sln16", "pcm16", ("s16le", "pcm_s16le", 16000)),
        (".g722", "g722", ("g722", "g722", 16000)),
    ],
)
def test_decodes_by_suffix_or_encoding(tmp_path, suffix, encoding, arguments):
    (path := tmp_path / f"call{suffix}").write_bytes(content := encode_audio(TONE, *arguments))
    waveform = read_audio(path)
    assert len(waveform) == len(TONE) and waveform.std() == pytest.approx(TONE.std(), rel=0.03)
    assert np.abs(np.fft.rfft(waveform)).argmax() == 1200
    assert np.array_equal(read_audio(content, encoding=encoding, sample_rate=arguments[2]), waveform)
    with path.open("rb") as file:
        assert np.array_equal(read_audio(file), waveform)
    assert len(read_audio(path, start=2)) == 16000


@pytest.mark.parametrize("name", ["call.vox", "call.gsm"])
def test_matches_source_recording(data, name):
    path = data.parent / "cases/audio/telephony" / name
    assert np.corrcoef(read_audio(path), read_audio(path.with_suffix(".sln")))[0, 1] > 0.9
    assert len(read_audio(path, sample_rate=4000)) == 14 * 16000


def test_interleaved_channels():
    content = np.stack([TONE, 0 * TONE], axis=1).tobytes()
    assert np.array_equal(read_audio(content, encoding="float32", sample_rate=16000, channels=2), TONE / 2)


def test_header_takes_precedence(tmp_path):
    for name, content in {
        "wav.vox": encode_audio(TONE),
        "bare.mp3": encode_audio(TONE, "mp3", "libmp3lame", id3v2_version="0"),
    }.items():
        (tmp_path / name).write_bytes(content)
        assert np.array_equal(read_audio(tmp_path / name, encoding="alaw"), read_audio(content))


def test_error_suggests_an_encoding():
    with pytest.raises(InputError, match="specify its encoding"):
        read_audio(encode_audio(TONE, "mulaw", "pcm_mulaw", 8000))


@pytest.mark.parametrize(
    ("decoding", "message"),
    [
        ({"encoding": "opus"}, "one of mulaw, alaw"),
        ({"encoding": "pcm16"}, "requires a sample rate"),
        ({"encoding": "alaw", "sample_rate": 8}, "got 8"),
        ({"encoding": "g722", "sample_rate": 8000}, "of 16000, got 8000"),
        ({"encoding": "gsm", "channels": 2}, "has 1 channel"),
        ({"encoding": "alaw", "channels": 0}, "from 1 to 64"),
    ],
)
def test_rejects_invalid_options(decoding, message):
    with pytest.raises(UsageError, match=message):
        read_audio(b"data", **decoding)
