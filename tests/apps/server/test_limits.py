import json
import os
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.client import HTTPResponse

import numpy as np
import psutil
import pytest
from websockets import InvalidStatus

from tests.apps.server.conftest import (
    MULTIPART_HEAD,
    MULTIPART_TAIL,
    receive_until_closed,
    run_serve_command,
)
from tests.support.speech import encode_audio, encode_wav, strip_source_fields
from tests.support.waiting import wait_until

SILENCE = encode_wav(np.zeros(160))


def read_response(connection):
    response = HTTPResponse(connection)
    response.begin()
    return response


def test_rejects_large_upload_early(serve):
    server = serve(max_upload_mb=0.1)
    with server.begin_upload(100_001) as declared, server.begin_upload(None) as chunked:
        chunked.sendall(b"%x\r\n" % 500_000 + MULTIPART_HEAD + bytes(100_001))
        assert read_response(declared).status == read_response(chunked).status == 413


def test_limits_total_upload_size(serve):
    server = serve(max_upload_mb=0.1)
    with ExitStack() as stack:
        for _ in range(5):
            stack.enter_context(server.begin_upload(100_000, MULTIPART_HEAD + bytes(99_000)))
        wait_until(lambda: server.get_metric("tonewise_reply_seconds_count", status="503"))
        assert server.get_metric("tonewise_requests") <= 4


def test_limits_duration_while_decoding(serve):
    server = serve(max_hours=20 / 3600)
    flac = bytearray(encode_audio(np.zeros(600 * 16000, "<i2"), "flac", "flac"))
    flac[22:26] = (16000).to_bytes(4)  # Its header now declares one second.
    assert server.analyze(bytes(flac)).status_code == 413
    assert 20 < server.get_metric("tonewise_audio_seconds_total") < 30
    assert server.analyze(SILENCE, ("baseline", bytes(flac))).status_code == 413
    stereo = encode_wav(*[np.zeros(15 * 16000)] * 2)
    assert [server.analyze(stereo, split_channels=split).status_code for split in (0, 1)] == [200, 413]


@pytest.mark.parametrize(
    "turns", [[(0, 1)] * 33, [(0, 20_000)] * 2, [(time_s, time_s) for time_s in range(20_001)]]
)
def test_limits_turn_count_overlap_and_duration(server, turns):
    segments = json.dumps([{"start": start, "end": end} for start, end in turns])
    assert server.analyze(SILENCE, ("segments", segments)).status_code == 413


def test_busy_server_sends_retry_after(serve):
    server = serve(max_requests=1, max_streams=1)
    with server.begin_upload(1000), server.connect():
        wait_until(lambda: server.get_metric("tonewise_requests"))
        with pytest.raises(InvalidStatus) as rejection:
            server.connect().close()
        for response in (server.analyze(SILENCE), rejection.value.response):
            assert (response.status_code, response.headers["Retry-After"]) == (503, "2")
    wait_until(lambda: server.get_metric("tonewise_requests") + server.get_metric("tonewise_streams") == 0)
    assert (server.analyze(SILENCE).status_code, server.stream(b"")) == (200, [])


def test_drops_stalled_clients(serve, call_samples):
    server = serve(stall_timeout_s=0.3, idle_timeout_s=0.3)
    with (
        server.open_raw_connection() as idle_connection,
        server.open_raw_connection(b"GET /health HTTP/1.1\r\nHo") as partial_request,
        server.begin_upload(1000, MULTIPART_HEAD) as upload,
        server.connect() as stream,
    ):
        stream.send(call_samples[:24_000].tobytes())
        assert (idle_connection.recv(1), partial_request.recv(1), read_response(upload).status) == (
            b"",
            b"",
            408,
        )
        assert (len(receive_until_closed(stream)), stream.close_reason) == (1, "no frame received for 0.3 s")


def test_limits_stream_duration_and_frame_size(serve):
    server = serve(max_hours=10 / 3600)
    for frame, code in ((bytes(11 * 32000), 1008), (bytes((1 << 20) + 1), 1009)):
        with server.connect() as socket:
            socket.send(frame)
            assert (receive_until_closed(socket), socket.close_code) == ([], code)


def test_disconnect_cancels_analysis(serve, call_samples):
    server = serve()
    body = MULTIPART_HEAD + encode_wav(np.tile(call_samples, 120)) + MULTIPART_TAIL
    with server.begin_upload(len(body), body):
        wait_until(lambda: server.get_metric("tonewise_audio_seconds_total"))
    wait_until(lambda: server.get_metric("tonewise_reply_seconds_count", status="499"))
    assert server.get_metric("tonewise_audio_seconds_total") < 60 * len(call_samples) / 16000


def test_sigterm_lets_requests_and_streams_finish(call_samples, expected_spans):
    body = MULTIPART_HEAD + encode_wav(call_samples) + MULTIPART_TAIL
    with (
        run_serve_command() as (process, server),
        server.begin_upload(len(body), body[:1000]) as upload,
        server.connect() as stream,
    ):
        stream.send(call_samples[:24_000].tobytes())
        wait_until(lambda: server.get_metric("tonewise_audio_seconds_total"))
        process.terminate()
        assert (len(receive_until_closed(stream)), stream.close_code) == (1, 1012)
        upload.sendall(body[1000:])
        assert strip_source_fields(json.load(read_response(upload))["spans"]) == expected_spans
        assert process.wait(20) == 0


def test_survives_overload_with_invalid_and_stalled_clients(call_samples, expected_spans, tmp_path):
    slot_count = 4
    audio = encode_wav(*[call_samples] * 4)  # Over 1 MB, so that it is spooled to disk.
    random_bytes = random.Random(0).randbytes(50_000)
    limits = ["--max-requests", str(slot_count), "--max-streams", str(slot_count)]

    with run_serve_command(*limits, env=os.environ | {"TMPDIR": str(tmp_path)}) as (process, server):

        def send_upload():
            response = server.analyze(audio)
            assert (
                response.status_code == 503 or strip_source_fields(response.json()["spans"]) == expected_spans
            )
            return response.status_code

        def send_stream():
            try:
                assert (
                    strip_source_fields(server.stream(call_samples.tobytes(), frame=6400)) == expected_spans
                )
            except InvalidStatus as rejection:
                return rejection.response.status_code
            return 101

        def disconnect_early():
            server.begin_upload(2 * len(audio), MULTIPART_HEAD + audio).close()

        def read_status(connection):
            with connection:
                return read_response(connection).status

        faulty_clients = [
            disconnect_early,
            lambda: server.analyze(random_bytes).status_code,
            lambda: server.analyze(audio[:44] + random_bytes[:1]).status_code,
            lambda: read_status(server.begin_upload(len(random_bytes), random_bytes)),
            lambda: read_status(
                server.begin_upload(len(MULTIPART_HEAD) + 9, MULTIPART_HEAD + random_bytes[:9])
            ),
            lambda: read_status(server.open_raw_connection(random_bytes[:200] + b"\r\n\r\n")),
        ]
        server_process, status_counts, rss_samples = psutil.Process(process.pid), Counter(), []
        with ExitStack() as stack, ThreadPoolExecutor(5 * 2 * slot_count) as pool:
            stack.enter_context(server.begin_upload(1000, MULTIPART_HEAD))
            stack.enter_context(server.connect())
            for _ in range(50):
                stack.enter_context(server.open_raw_connection(b"GET /"))
            for round_index in range(3):
                clients = [send_upload, send_stream] * 5 * slot_count + faulty_clients * 2
                random.Random(round_index).shuffle(clients)
                results = [pool.submit(client) for client in clients]
                while not all(result.done() for result in results):
                    assert server.get("/health").status_code == 200
                    rss_samples.append(server_process.memory_info().rss)
                status_counts.update(result.result() for result in results)
            status_counts.update(
                client() for client in [send_upload, *faulty_clients]
            )  # Without load, none of them gets 503.

        assert set(status_counts) - {None} == {101, 200, 400, 422, 503}
        assert max(rss_samples) - min(rss_samples) < 200e6
        wait_until(
            lambda: server.get_metric("tonewise_requests") + server.get_metric("tonewise_streams") == 0
        )
        assert not [file for file in server_process.open_files() if file.path.startswith(str(tmp_path))]
        assert server.get_metric("tonewise_reply_seconds_count", status="500") == 0
        process.terminate()
        assert b"Traceback" not in process.stdout.read()
