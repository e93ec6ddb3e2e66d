"""A decoder that hangs or crashes affects only its own request."""

import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.apps.server.conftest import MULTIPART_HEAD, MULTIPART_TAIL, run_server
from tests.support.faults import FaultyRecognizer
from tests.support.speech import encode_wav, strip_source_fields
from tests.support.waiting import wait_until


@pytest.fixture
def faulty_recognizer(tmp_path):
    return FaultyRecognizer(tmp_path / "faults.log", threads=1)


@pytest.mark.parametrize(
    ("content", "message"), [(b"crash", "crashed the decoder"), (b"hang", "no progress for 2 s")]
)
def test_decoder_fault_fails_only_its_request(
    faulty_recognizer, call_samples, expected_spans, content, message
):
    with run_server(faulty_recognizer, decode_timeout_s=2) as server, ThreadPoolExecutor(1) as pool:
        faulty_request = pool.submit(server.analyze, content)
        wait_until(faulty_recognizer.get_faulted_pids)
        concurrent_response = server.analyze(encode_wav(call_samples))
        faulty_response = faulty_request.result()
        later_response = server.analyze(encode_wav(call_samples))
    assert faulty_response.status_code == 422
    assert faulty_response.json()["detail"].startswith("call.wav: ") and message in faulty_response.text
    assert len(set(faulty_recognizer.get_faulted_pids())) == 2  # It was retried once, in a new worker.
    for response in (concurrent_response, later_response):
        assert strip_source_fields(response.json()["spans"]) == expected_spans


def test_worker_is_reused_after_exception(faulty_recognizer):
    with run_server(faulty_recognizer) as server:
        assert [server.analyze(b"error").status_code for _ in range(2)] == [500, 500]
        first_pid, second_pid = faulty_recognizer.get_faulted_pids()
        assert first_pid == second_pid
    assert not psutil.pid_exists(first_pid)


def test_disconnect_kills_hung_worker(faulty_recognizer):
    body = MULTIPART_HEAD + b"hang" + MULTIPART_TAIL
    with run_server(faulty_recognizer, decode_timeout_s=600) as server:
        with server.begin_upload(len(body), body):
            [pid] = wait_until(faulty_recognizer.get_faulted_pids)
        wait_until(lambda: server.get_metric("tonewise_reply_seconds_count", status="499"), 20)
        assert not psutil.pid_exists(pid)
        assert server.get_metric("tonewise_requests") == 0
    assert faulty_recognizer.get_faulted_pids() == [pid]


def test_shutdown_kills_hung_worker(faulty_recognizer, monkeypatch):
    monkeypatch.setattr("tonewise.apps.server.uploads.SHUTDOWN_TIMEOUT_S", 0.5)
    with ThreadPoolExecutor(1) as pool:
        with run_server(faulty_recognizer, decode_timeout_s=600) as server:
            request = pool.submit(server.analyze, b"hang")
            [pid] = wait_until(faulty_recognizer.get_faulted_pids)
            start_time = time.monotonic()
        assert time.monotonic() - start_time < 20
        assert request.result().status_code == 503
    assert not psutil.pid_exists(pid)
