import json
import re
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from socket import create_connection

import pytest
import requests
from prometheus_client.parser import text_string_to_metric_families
from websockets import ConnectionClosed
from websockets.sync.client import connect

from tests.support.speech import call_samples, enrollment_samples, expected_spans  # noqa: F401
from tonewise.apps.server.runner import Server, create_listening_socket
from tonewise.apps.server.settings import ServerSettings

TOKEN = "a/long+token=for-tests"
MULTIPART_HEAD = b'--edge\r\nContent-Disposition: form-data; name="file"; filename="a.wav"\r\n\r\n'
MULTIPART_TAIL = b"\r\n--edge--\r\n"


def receive_until_closed(socket):
    """Return all JSON messages received before the WebSocket closes."""
    messages = []
    with suppress(ConnectionClosed):
        while True:
            messages.append(json.loads(socket.recv(20)))
    return messages


@dataclass
class Client:
    port: int

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def get(self, path, **headers):
        return requests.get(self.url + path, headers=headers, timeout=20)

    def analyze(self, audio, *extra_files, name="call.wav", headers=None, **fields):
        files = [("file", (name, audio)), *((field, ("extra", content)) for field, content in extra_files)]
        return requests.post(f"{self.url}/v1/analyze", fields, files=files, headers=headers, timeout=60)

    def connect(self, query="", **options):
        return connect(f"ws://127.0.0.1:{self.port}/v1/stream?{query}", proxy=None, **options)

    def stream(self, audio, query="", frame=641, **options):
        with self.connect(query, **options) as socket:
            for offset in range(0, len(audio), frame):
                socket.send(audio[offset : offset + frame])
            socket.send("finish")
            messages = receive_until_closed(socket)
        assert socket.close_code == 1000
        return messages

    def open_raw_connection(self, data=b""):
        connection = create_connection(("127.0.0.1", self.port), timeout=20)
        connection.sendall(data)
        return connection

    def begin_upload(self, length, body=b""):
        """Send a request head with Content-Length `length` (chunked if None), followed by `body`."""
        length_header = "Transfer-Encoding: chunked" if length is None else f"Content-Length: {length}"
        type_header = "Content-Type: multipart/form-data; boundary=edge"
        head = f"POST /v1/analyze HTTP/1.1\r\nHost: localhost\r\n{type_header}\r\n{length_header}\r\n\r\n"
        return self.open_raw_connection(head.encode() + body)

    def get_metric(self, name, **labels):
        samples = (
            sample
            for family in text_string_to_metric_families(self.get("/metrics").text)
            for sample in family.samples
        )
        return sum(
            sample.value
            for sample in samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )


@contextmanager
def run_server(recognizer, **settings):
    settings = ServerSettings(**settings)
    with create_listening_socket("127.0.0.1", 0, settings) as server_socket:
        server = Server(recognizer, settings)
        thread = threading.Thread(target=server.run, args=[[server_socket]])
        thread.start()
        try:
            yield Client(server_socket.getsockname()[1])
        finally:
            server.request_shutdown()
            thread.join()


@pytest.fixture(scope="session")
def server(recognizer):
    with run_server(recognizer) as client:
        yield client


@pytest.fixture(scope="session")
def authenticated_server(recognizer):
    with run_server(recognizer, token=TOKEN, allowed_origins=("https://allowed.example",)) as client:
        yield client


@pytest.fixture
def serve(recognizer):
    """A factory that starts a server with the given settings."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(run_server(recognizer, **settings))


@contextmanager
def run_serve_command(*arguments, **options):
    command = [sys.executable, "-m", "tonewise", "serve", "--port", "0", "--threads", "1", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options) as process:
        try:
            yield process, Client(int(re.search(rb"127.0.0.1:(\d+)", process.stdout.readline())[1]))
        finally:
            process.kill()
