import pytest

from tests.support.speech import call_samples, expected_spans, strip_source_fields  # noqa: F401
from tonewise.runtime.inference.partial_results import PartialResultStream


def test_emits_provisional_result_every_second(recognizer, call_samples, expected_spans):  # noqa: F811
    stream = PartialResultStream(recognizer, 16000, provisional=True)
    timed_results = [
        (result, stream.received_s)
        for offset in range(0, len(call_samples), 320)
        for result in stream.push(call_samples[offset : offset + 320])
    ]
    assert stream.finish() == []
    final_spans = [result.span for result, _ in timed_results if not result.provisional]
    assert strip_source_fields(final_spans) == expected_spans
    angry_start = expected_spans[1]["start"]
    angry_results = [(result, time_s) for result, time_s in timed_results if result.span.start == angry_start]
    assert [time_s - angry_start for _, time_s in angry_results[:-1]] == pytest.approx([1, 2, 3], abs=0.1)
    assert [result.provisional for result, _ in angry_results] == [True, True, True, False]
