import numpy as np
import pytest

from tests.support.containers import encode_streams
from tonewise import InputError, UsageError
from tonewise.runtime.audio.recording import Recording, read_audio

TONES = [
    (0.3 * np.sin(2 * np.pi * hz * np.arange(32000) / 16000)).astype(np.float32) for hz in (300, 700, 1100)
]


def measure_frequency(waveform):
    return round(np.abs(np.fft.rfft(waveform)).argmax() * 16000 / len(waveform), -2)


def read_channels(audio, **decoding):
    return np.concatenate(list(Recording(audio, **decoding).read_blocks(split_channels=True)), axis=1)


@pytest.mark.parametrize(("container", "codec"), [("matroska", "flac"), ("mp4", "aac")])
def test_selects_stream(container, codec):
    file = encode_streams(TONES, container, codec, default_index=1)
    assert measure_frequency(read_audio(recording := Recording(file))) == 700
    assert "3 audio streams, and only stream 1" in recording.notices[0]
    assert measure_frequency(read_audio(recording := Recording(file, audio_stream=2))) == 1100
    assert recording.notices == []
    assert list(map(measure_frequency, read_channels(file))) == [300, 700, 1100]
    assert list(map(measure_frequency, read_channels(file, audio_stream=0))) == [300]


def test_rejects_invalid_stream_index():
    with pytest.raises(InputError, match="no audio stream 3; the index must be from 0 to 2"):
        read_audio(encode_streams(TONES), audio_stream=3)
    with pytest.raises(UsageError, match="got -1"):
        read_audio(b"", audio_stream=-1)


def test_aligns_streams_with_different_starts_and_lengths():
    file = encode_streams(TONES[:2], starts_s=[0, 300])
    blocks = list(Recording(file).read_blocks(split_channels=True))
    assert max(block.shape[1] for block in blocks) < 5 * 16000
    expected = [np.pad(TONES[0], (0, 300 * 16000)), np.pad(TONES[1], (300 * 16000, 0))]
    assert np.abs(np.concatenate(blocks, axis=1) - expected).max() < 1e-3


@pytest.mark.parametrize("start_s", [3, 20])
@pytest.mark.parametrize(
    ("container", "codec", "video_codec"),
    [
        ("matroska", "flac", "libx264"),
        ("matroska", "aac", "mpeg4"),
        ("mp4", "aac", "libx264"),
        ("mpegts", "mp2", "libx264"),
        ("flv", "aac", "libx264"),
    ],
)
def test_times_count_from_the_first_picture(container, codec, video_codec, start_s):
    file = encode_streams(TONES[:1], container, codec, starts_s=[start_s], video_codec=video_codec)
    assert np.argmax(np.abs(read_audio(file)) > 0.1) / 16000 == pytest.approx(start_s, abs=0.1)
    assert read_audio(file, start=start_s + 0.5, end=start_s + 1).std() > 0.2


def test_mono_mxf_tracks_are_channels():
    file = encode_streams(TONES[:2], "mxf", "pcm_s16le", video_codec="mpeg2video", sample_rate=48000)
    channels = read_channels(file)
    assert list(map(measure_frequency, channels)) == [300, 700]
    assert np.array_equal(read_audio(file), channels.mean(axis=0))
