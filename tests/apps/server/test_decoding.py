"""Uploads that need decoding options, or a repaired header."""

from tests.support.containers import encode_streams, make_wav
from tests.support.speech import encode_wav, strip_source_fields


def read_spans(response):
    return strip_source_fields(response.json()["spans"])


def test_headerless_upload(server, call_samples, expected_spans):
    content = call_samples.tobytes()
    assert read_spans(server.analyze(content, name="call.sln16")) == expected_spans
    assert (
        read_spans(server.analyze(content, name="blob", encoding="pcm16", sample_rate=16000))
        == expected_spans
    )
    for fields in ({"encoding": "pcm16"}, {"encoding": "opus"}, {"audio_stream": -1}, {"audio_stream": 1}):
        assert server.analyze(encode_wav(call_samples), **fields).status_code == 422


def test_headerless_baseline(server, call_samples, enrollment_samples):
    audio = encode_wav(call_samples)
    response = server.analyze(
        audio, ("baseline", enrollment_samples.tobytes()), encoding="pcm16", sample_rate=16000
    )
    assert read_spans(response) == read_spans(
        server.analyze(audio, ("baseline", encode_wav(enrollment_samples)))
    )


def test_audio_streams(server, call_samples, expected_spans):
    content = encode_streams([0 * call_samples, call_samples / 32768], codec="pcm_s16le")
    assert "has 2 audio streams" in server.analyze(content).headers["Tonewise-Notice"]
    assert read_spans(server.analyze(content, audio_stream=1)) == expected_spans
    assert [span["channel"] for span in read_spans(server.analyze(content, split_channels=True))] == [1, 1, 1]


def test_splitting_mono_sets_a_notice(server, call_samples):
    assert (
        "one channel"
        in server.analyze(encode_wav(call_samples), split_channels=True).headers["Tonewise-Notice"]
    )


def test_wrong_wav_sizes(server, call_samples, expected_spans):
    for content in (make_wav(call_samples.tobytes(), size=9000), encode_wav(call_samples) + bytes(40 << 20)):
        assert read_spans(server.analyze(content)) == expected_spans
