import io
import os
import threading

import numpy as np
import pytest

from tests.runtime.audio.formats import AUDIO_FORMATS, NOISE
from tests.support.audio import (
    SAMPLE_RATE,
    encode_audio,
    make_silence,
    make_wav_header,
)
from tonewise import InputError
from tonewise.features import FEATURES, extract
from tonewise.runtime.audio import recording as audio
from tonewise.runtime.audio.recording import read_audio


def assert_spans_match(span, expected):
    assert (span.emotion, span.uncertain) == (expected.emotion, False)
    assert (span.start, span.end) == pytest.approx((expected.start, expected.end), abs=0.15)


@pytest.mark.parametrize("format_name", AUDIO_FORMATS)
def test_span_is_independent_of_container(recognizer, angry_waveform, format_name):
    clip = np.concatenate([make_silence(1), angry_waveform, make_silence(1)])
    (span,) = recognizer.timeline(encode_audio(clip, *AUDIO_FORMATS[format_name]))
    assert_spans_match(span, *recognizer.timeline(clip, sample_rate=SAMPLE_RATE))


def test_reads_video_and_webm_without_duration(recognizer, angry_waveform):
    (expected,) = recognizer.timeline(angry_waveform, sample_rate=SAMPLE_RATE)
    assert_spans_match(
        *recognizer.timeline(encode_audio(angry_waveform, "mp4", "aac", 44_100, video=True)), expected
    )
    assert_spans_match(
        *recognizer.timeline(encode_audio(angry_waveform, "webm", "libopus", 48_000, live="1")), expected
    )


@pytest.mark.parametrize(
    "convert",
    [
        lambda samples: samples.astype(np.float64),
        lambda samples: (samples * 32767).astype(np.int16),
        lambda samples: (samples * 32767).astype(">i2"),
        lambda samples: (samples * 2**31).astype(np.int32),
        lambda samples: (samples * 32767).astype(np.int32),
        lambda samples: (samples * 32767).astype(int).tolist(),
        lambda samples: (samples * 127 + 128).astype(np.uint8),
        lambda samples: samples * 32768,
        lambda samples: samples / 1000,
        lambda samples: samples + 0.2,
        lambda samples: np.stack([samples, samples]),
        lambda samples: np.stack([samples, samples], axis=1),
        lambda samples: samples.astype(np.float16)[None, None],
        lambda samples: pytest.importorskip("torch").tensor(samples, requires_grad=True)[None],
        lambda samples: pytest.importorskip("torch").tensor(samples).bfloat16(),
    ],
)
def test_span_is_independent_of_dtype_shape_and_gain(recognizer, angry_waveform, convert):
    expected, stream = recognizer.classify(encode_audio(angry_waveform)), recognizer.stream()
    assert_spans_match(recognizer.classify(convert(angry_waveform), sample_rate=SAMPLE_RATE), expected)
    assert_spans_match(*stream.push(convert(angry_waveform)), *stream.finish(), expected)


@pytest.mark.parametrize("length", [0, 1, 399])
@pytest.mark.parametrize("sample_rate", [8000, SAMPLE_RATE, 44_100])
def test_tiny_clip_has_no_emotion_and_finite_features(recognizer, length, sample_rate):
    clip, stream = NOISE[:length], recognizer.stream(sample_rate)
    assert (stream.push(clip), stream.peek(), stream.finish()) == ([], None, [])
    files = [make_wav_header(1, sample_rate) + (clip * 32767).astype("<i2").tobytes()] if length else []
    for source in (clip, np.stack([clip, clip], axis=1), *files):
        assert recognizer.classify(source, sample_rate=sample_rate).emotion is None
        assert all(
            np.isfinite(extract(source, name, sample_rate=sample_rate).values).all() for name in FEATURES
        )
        for method in (recognizer.embed, recognizer.for_speaker):
            with pytest.raises(InputError, match="no speech"):
                method(source, sample_rate=sample_rate)


@pytest.mark.parametrize("max_memory_bytes", [1000, 1_000_000])
def test_path_bytes_file_and_pipe_decode_identically(tmp_path, monkeypatch, max_memory_bytes):
    monkeypatch.setattr(audio, "MAX_IN_MEMORY_PIPE_BYTES", max_memory_bytes)
    data = encode_audio(NOISE, "ipod", "aac")  # The index is at the end, so a pipe must be spooled.
    (path := tmp_path / "żółć: 1.mp3").write_bytes(data)
    reader, writer = os.pipe()

    def write_pipe():
        with os.fdopen(writer, "wb") as pipe:
            pipe.write(data)

    threading.Thread(target=write_pipe).start()
    with os.fdopen(reader, "rb") as pipe:
        for source in (path, str(path), bytearray(data), io.BytesIO(data), pipe):
            assert np.array_equal(read_audio(source), read_audio(data))


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "empty"),
        (b"Plain text\n" * 50, "text, not audio"),
        (bytes(range(256)), "not audio in a supported format"),
        (make_wav_header(1, SAMPLE_RATE), "no audio samples"),
        (make_wav_header(1, 1) + bytes(4000), "sample_rate"),
        (make_wav_header(1, 2_000_000_000) + bytes(4000), "sample_rate"),
        (make_wav_header(300, SAMPLE_RATE) + bytes(60_000), "channels"),
        (encode_audio(np.full(SAMPLE_RATE, np.nan, np.float32), "wav", "pcm_f32le"), "NaN"),
        (encode_audio(NOISE[:SAMPLE_RATE], "wav", "pcm_s64le"), "64-bit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_error_names_file_and_reason(tmp_path, monkeypatch, capfd, content, reason):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bad.wav").write_bytes(content)
    with pytest.raises(InputError, match=rf"^bad.wav: .*{reason}"):
        read_audio("bad.wav")
    assert not capfd.readouterr().err


def test_rejects_missing_file_and_directory(tmp_path):
    for path in (tmp_path / "missing.wav", tmp_path):
        with pytest.raises(InputError, match=r"No such file|directory"):
            read_audio(path)
