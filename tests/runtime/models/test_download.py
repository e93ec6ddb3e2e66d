"""The first download, against a mock of the Hub on loopback."""

import random
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
from huggingface_hub import constants

from tonewise import ModelError
from tonewise.runtime.models import download, whisper
from tonewise.runtime.utils.progress import ignore_progress

CONTENT = random.Random(0).randbytes(300_000)
START, END = 100_000, 250_000


class HubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.headers)
        fault = self.server.faults.pop(0) if self.server.faults else ""
        if fault == "disconnect":
            return
        if isinstance(fault, int):
            self.send_response(fault)
            if fault == 429:
                self.send_header("Retry-After", "20")
            self.end_headers()
            return
        start, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        body = CONTENT if "no range" in fault else CONTENT[start : last + 1]
        self.send_response(200 if "no range" in fault else 206)
        if "no length" not in fault:
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if fault != "empty":
            self.wfile.write(body[: len(body) // 2] if "truncated" in fault else body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with HTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.requests, server.faults, server.delays_s = [], [], []
        url = f"http://127.0.0.1:{server.server_port}/model.safetensors"
        monkeypatch.setattr("huggingface_hub.hf_hub_url", lambda *_, **__: url)
        monkeypatch.setattr("huggingface_hub.utils._http.time", SimpleNamespace(sleep=server.delays_s.append))
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", False)
        monkeypatch.setenv("HF_TOKEN", "hf_test")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def download_content():
    return whisper._download_range("openai/whisper-base", "main", ignore_progress, START, END)


@pytest.mark.parametrize(
    "faults",
    [
        [429],
        [503, 503],
        ["disconnect"],
        ["empty"],
        ["truncated"] * 8,
        ["truncated, no length"],
        ["no range"],
        ["truncated, no range", "no range"],
        [503, "truncated", 429, "truncated"],
    ],
    ids=str,
)
def test_recovers_from_transient_faults(hub, faults):
    hub.faults += faults
    assert download_content() == CONTENT[START:END] and not hub.faults
    assert {headers["Authorization"] for headers in hub.requests} == {"Bearer hf_test"}


def test_backs_off_and_resumes_at_last_byte(hub):
    hub.faults += [503, 503, 429, "truncated"]
    download_content()
    assert hub.delays_s[0] < hub.delays_s[1] < 20 <= hub.delays_s[2]
    assert hub.requests[-1]["Range"] == f"bytes={(START + END) // 2}-{END - 1}"


@pytest.mark.parametrize(
    ("fault", "expected_reason", "expected_request_count"),
    [
        (401, "HTTP 401 Unauthorized: check HF_TOKEN", 1),
        (404, "HTTP 404 Not Found", 1),
        (429, "HTTP 429 Too Many Requests", 6),
        (503, "HTTP 503 Service Unavailable", 6),
        ("disconnect", "RemoteProtocolError", 6),
        ("empty", "truncated at 0 of 150000 bytes", download.MAX_STALLED_REQUESTS),
    ],
)
def test_reports_persistent_fault(hub, fault, expected_reason, expected_request_count):
    hub.faults += [fault] * 100
    with pytest.raises(ModelError, match=expected_reason) as error:
        download_content()
    assert len(hub.requests) == expected_request_count
    assert "\n" not in str(error.value) and "hf_test" not in str(error.value)
