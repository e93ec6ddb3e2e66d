import subprocess
import sys

import schemathesis

from tests.apps.server.conftest import TOKEN
from tests.support.speech import encode_wav

# A schema cannot express which bytes are valid audio, so a conforming request may still get 422.
SCHEMATHESIS_CONFIG = """
[checks.positive_data_acceptance]
expected-statuses = [200, 422]
"""


def test_schemathesis_checks_pass(authenticated_server, tmp_path):
    (tmp_path / "schemathesis.toml").write_text(SCHEMATHESIS_CONFIG)
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{authenticated_server.url}/openapi.json"]
    options = ["--checks", "all", "--seed", "1", "--max-examples", "25", "--generation-database", "none"]
    header = ["--header", f"Authorization: Bearer {TOKEN}"]
    completed_process = subprocess.run(
        [*command, *options, *header], cwd=tmp_path, capture_output=True, text=True
    )
    assert completed_process.returncode == 0, completed_process.stdout + completed_process.stderr
    assert "Tested: 4" in completed_process.stdout


def test_responses_match_schema(server, call_samples):
    operation = schemathesis.openapi.from_url(f"{server.url}/openapi.json")["/v1/analyze"]["POST"]
    for fields in ({}, {"summary": True}, {"whole": True, "split_channels": True}):
        response = server.analyze(encode_wav(call_samples, 0 * call_samples), **fields)
        assert response.status_code == 200
        operation.validate_response(response)


def test_operation_ids_are_stable(server):
    paths = server.get("/openapi.json").json()["paths"]
    operation_ids = {path: operation["operationId"] for path in paths for operation in paths[path].values()}
    assert operation_ids == {
        "/health": "health",
        "/v1/model": "model",
        "/metrics": "prometheus",
        "/v1/analyze": "analyze",
    }
