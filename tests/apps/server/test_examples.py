import base64
import json
import re
import subprocess
import sys

import pytest
from websockets.sync.client import connect

from tests.support.paths import REPOSITORY_ROOT
from tests.support.speech import EMOTIONS, encode_audio, encode_wav


def read_code_blocks(language):
    pages = "".join((REPOSITORY_ROOT / "docs" / name).read_text("utf-8") for name in ("server.md", "live.md"))
    return re.findall(rf"```{language}\n(.*?)```", pages, re.DOTALL)


def build_example_command(name, *arguments):
    return [sys.executable, REPOSITORY_ROOT / "examples" / name, *arguments]


@pytest.fixture
def audio_directory(tmp_path, call_samples, enrollment_samples):
    (tmp_path / "call.wav").write_bytes(encode_wav(call_samples))
    (tmp_path / "hello.wav").write_bytes(encode_wav(enrollment_samples))
    return tmp_path


def test_docs_quote_examples():
    sources = [path.read_text("utf-8") for path in (REPOSITORY_ROOT / "examples").glob("*.py")]
    assert [sum(block in source for source in sources) for block in read_code_blocks("python")] == [1, 1, 1]


def test_curl_commands(server, audio_directory):
    [commands] = (block for block in read_code_blocks("sh") if block.startswith("curl"))
    script = commands.replace("127.0.0.1:8000", f"127.0.0.1:{server.port}")
    stdout = subprocess.check_output(["sh", "-ec", script], cwd=audio_directory, text=True)
    spans, json_end = json.JSONDecoder().raw_decode(stdout)
    assert [span["emotion"] for span in spans["spans"]] == EMOTIONS
    assert stdout[json_end:].split()[0].startswith("file,start,end")
    assert (audio_directory / "call.html").read_text("utf-8").startswith("<!doctype html>")


def test_websocket_client(server, audio_directory):
    command = build_example_command(
        "websocket_client.py", audio_directory / "call.wav", f"ws://127.0.0.1:{server.port}"
    )
    assert subprocess.check_output(command, text=True).split()[2::3] == EMOTIONS


def test_telephone_relay(server, recognizer, call_samples):
    audio = encode_audio(call_samples, "mulaw", "pcm_mulaw", 8000)
    command = build_example_command("telephone.py", "0", f"ws://127.0.0.1:{server.port}")
    spans = list(recognizer.timeline(encode_audio(call_samples, "wav", "pcm_mulaw", 8000)))
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            with connect(
                f"ws://127.0.0.1:{process.stdout.readline().split()[-1]}", proxy=None
            ) as twilio_socket:
                twilio_socket.send(json.dumps({"event": "connected"}))
                for offset in range(0, len(audio), 160):
                    media = {
                        "track": "inbound",
                        "payload": base64.b64encode(audio[offset : offset + 160]).decode(),
                    }
                    twilio_socket.send(json.dumps({"event": "media", "media": media}))
                twilio_socket.send(json.dumps({"event": "stop"}))
                assert list(twilio_socket) == []  # The relay closes the connection after the last span.
        finally:
            process.terminate()
        assert (
            process.stdout.read().splitlines()
            == [f"{span.start} {span.end} {span.emotion}" for span in spans]
            != []
        )


def test_voice_agent(audio_directory):
    stdout = subprocess.check_output(
        build_example_command("voice_agent.py", audio_directory / "call.wav"), text=True
    )
    assert re.findall(r"sounds (\w+)", stdout) == EMOTIONS
    assert "angry. Apologize" in stdout
