import json

import numpy as np
import pytest

from tests.apps.server.conftest import receive_until_closed
from tests.support.speech import encode_audio, encode_wav, strip_source_fields


def test_sends_span_before_stream_ends(server, call_samples, expected_spans):
    with server.connect() as socket:
        socket.send(call_samples[: round((expected_spans[0]["end"] + 0.5) * 16000)].tobytes())
        assert strip_source_fields([json.loads(socket.recv(20))]) == expected_spans[:1]


def test_marks_provisional_results(server, call_samples, expected_spans):
    spans = server.stream(call_samples.tobytes(), "provisional=true")
    assert strip_source_fields(span for span in spans if not span["provisional"]) == expected_spans
    assert sum(span["provisional"] for span in spans) >= 5


def test_mulaw_defaults_to_8000_hz(server, recognizer, call_samples):
    spans = server.stream(encode_audio(call_samples, "mulaw", "pcm_mulaw", 8000), "encoding=mulaw", frame=160)
    assert (
        strip_source_fields(spans)
        == strip_source_fields(recognizer.timeline(encode_audio(call_samples, "wav", "pcm_mulaw", 8000)))
        != []
    )


def test_float32_with_sample_rate_and_labels(server, recognizer, call_samples):
    samples = (call_samples.repeat(3) / 32768).astype("<f4")
    spans = server.stream(
        samples.tobytes(), "encoding=float32&sample_rate=48000&labels=sad,angry", frame=9999
    )
    assert strip_source_fields(spans) == strip_source_fields(
        recognizer.among(["angry", "sad"]).timeline(samples, sample_rate=48000)
    )


def test_leading_audio_enrolls_speaker(server, recognizer, call_samples, enrollment_samples, expected_spans):
    spans = server.stream(
        enrollment_samples.tobytes() + call_samples.tobytes(), f"baseline_s={len(enrollment_samples) / 16000}"
    )
    assert (
        strip_source_fields(spans)
        == strip_source_fields(
            recognizer.for_speaker(encode_wav(enrollment_samples)).timeline(encode_wav(call_samples))
        )
        != expected_spans
    )


@pytest.mark.parametrize(
    ("query", "messages", "expected_code", "expected_reason"),
    [
        ("sample_rate=1", [], 1008, "sample_rate: "),
        ("rate=8000", [], 1008, "rate: unknown option"),
        ("labels=" + "é" * 200, [], 1008, "no class"),
        ("baseline_s=300&sample_rate=96000", [], 1008, "baseline_s must be at most 30"),
        ("baseline_s=5", [bytes(640), "finish"], 1008, "4.98 s before the end of baseline_s"),
        ("", ["hello"], 1003, "as binary"),
        ("", [encode_wav(np.zeros(1600))], 1008, "not raw samples"),
        ("encoding=float32", [np.full(1600, np.nan, "<f4").tobytes()], 1008, "NaN"),
    ],
)
def test_close_frame_reports_error(server, query, messages, expected_code, expected_reason):
    with server.connect(query.replace("é", "%C3%A9")) as socket:
        for message in messages:
            socket.send(message)
        assert receive_until_closed(socket) == []
    assert socket.close_code == expected_code
    assert expected_reason in socket.close_reason
