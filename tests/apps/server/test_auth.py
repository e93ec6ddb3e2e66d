import os
import socket

import numpy as np
import pytest
import requests
from websockets import InvalidStatus

from tests.apps.server.conftest import TOKEN, run_serve_command
from tests.support.speech import encode_wav
from tonewise import TonewiseError, UsageError
from tonewise.apps.server.runner import create_listening_socket
from tonewise.apps.server.settings import ServerSettings

AUTH_HEADERS = {"Authorization": f"Bearer {TOKEN}"}
SILENT_WAV = encode_wav(np.zeros(160))


def get_status_codes(client, headers):
    """Of an upload and a WebSocket handshake. Both connect to loopback, regardless of the Host header."""
    handshake_headers = {
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": "A" * 22 + "==",
    }
    with requests.get(f"{client.url}/v1/stream", headers=handshake_headers | headers, stream=True) as stream:
        return client.analyze(SILENT_WAV, headers=headers).status_code, stream.status_code


@pytest.mark.parametrize("host", ["0.0.0.0", "", "::", "192.0.2.1", "localhost.example"])
def test_non_loopback_host_requires_token(host, monkeypatch):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("must not bind"))
    with pytest.raises(UsageError, match="TONEWISE_TOKEN"):
        create_listening_socket(host, 0, ServerSettings())


@pytest.mark.parametrize("settings", [{"token": ""}, {"token": "short"}, {"allowed_origins": ("*",)}])
def test_rejects_insecure_settings(settings):
    with pytest.raises(UsageError):
        ServerSettings(**settings)


def test_port_in_use_error_names_option(server):
    with pytest.raises(TonewiseError, match="--port"):
        create_listening_socket("localhost", server.port, ServerSettings())


@pytest.mark.parametrize(
    ("headers", "allowed"),
    [
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, True),
        ({"Host": "[::1]:8000"}, True),
        ({"Host": "rebound.example:8000", "Origin": "http://rebound.example:8000"}, False),
        ({"Host": "127.0.0.1.example"}, False),
        ({"Host": "["}, False),
        ({"Origin": "https://other.example"}, False),
        ({"Host": "localhost:8000", "Origin": "http://localhost:3000"}, False),
        ({"Origin": "null"}, False),
    ],
)
def test_checks_origin_and_host(server, headers, allowed):
    assert get_status_codes(server, headers) == ((200, 101) if allowed else (403, 403))


@pytest.mark.parametrize(
    ("headers", "expected_codes"),
    [
        ({}, (401, 401)),
        ({"Authorization": f"Bearer {TOKEN[:-1]}é"}, (401, 401)),
        (AUTH_HEADERS | {"Host": "speech.example"}, (200, 101)),
        (AUTH_HEADERS | {"Origin": "https://allowed.example"}, (200, 101)),
        (AUTH_HEADERS | {"Origin": "https://other.example"}, (403, 403)),
        ({"Sec-WebSocket-Protocol": f"tonewise, bearer.{TOKEN.encode().hex()}"}, (401, 101)),
        ({"Sec-WebSocket-Protocol": "tonewise, bearer.00"}, (401, 401)),
    ],
)
def test_checks_token(authenticated_server, headers, expected_codes):
    assert get_status_codes(authenticated_server, headers) == expected_codes


def test_only_health_and_static_files_are_public(authenticated_server):
    paths = ["/health", "/", "/page/page.js", "/v1/model", "/metrics", "/page/%2e%2e/app.py"]
    assert [authenticated_server.get(path).status_code for path in paths] == [200] * 3 + [401] * 3


def test_allowed_origin_passes_cors(authenticated_server):
    preflight_headers = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization",
    }
    origin = {"Origin": "https://allowed.example"}
    preflight = requests.options(f"{authenticated_server.url}/v1/analyze", headers=origin | preflight_headers)
    for response in (preflight, authenticated_server.analyze(SILENT_WAV, headers=origin | AUTH_HEADERS)):
        assert (response.status_code, response.headers["Access-Control-Allow-Origin"]) == (
            200,
            origin["Origin"],
        )


def test_logs_and_stores_nothing(call_samples, tmp_path):
    environment = os.environ | {"TONEWISE_TOKEN": TOKEN, "TMPDIR": str(tmp_path)}
    with run_serve_command(env=environment, cwd=tmp_path) as (process, client):
        initial_paths = set(tmp_path.iterdir())
        assert (
            client.analyze(
                encode_wav(call_samples, call_samples, call_samples, call_samples), headers=AUTH_HEADERS
            ).status_code
            == 200
        )
        assert client.stream(call_samples.tobytes(), additional_headers=AUTH_HEADERS)
        with pytest.raises(InvalidStatus, match="401"):
            client.connect(f"token={TOKEN}").close()
        assert set(tmp_path.iterdir()) == initial_paths
        process.terminate()
        assert process.stdout.read() == b""
