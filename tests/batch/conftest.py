import json
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
import pytest

from tests.apps.cli.conftest import angry_clip, neutral_clip, save  # noqa: F401


class Cluster(NamedTuple):
    address: str
    second_node: psutil.Process
    environment: dict[str, str]

    def start_command(self, *arguments, cwd, **variables):
        """Start `tonewise` as a user would, without the variables that disable the nodes' telemetry."""
        command = [sys.executable, "-m", "tonewise", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, cwd=cwd, env=self.environment | variables, **pipes)


def kill_process_tree(process):
    for member in [process, *process.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            member.kill()


@pytest.fixture(scope="module")
def cluster():
    with tempfile.TemporaryDirectory() as home:  # pytest's paths are too long for a Unix socket.
        # Without this file, the head queries three cloud metadata services, even with reporting off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        environment = os.environ | {"RAY_TMPDIR": home, "OMP_NUM_THREADS": "1"}
        environment |= {
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": os.urandom(32).hex(),
        }  # Ray's default mode.
        environment.pop("RAY_ADDRESS", None)
        node_environment = {
            "HOME": home,
            "TONEWISE_CACHE": f"{home}/cache",  # The nodes start without a cached model.
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "",  # Otherwise Ray reports that reporting is off.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Use loopback, without address discovery.
        }
        with subprocess.Popen(
            [sys.executable, Path(__file__).with_name("nodes.py")],
            env=environment | node_environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        ) as nodes:
            try:
                address, raylet_pid = json.loads(nodes.stdout.readline())
                yield Cluster(address, psutil.Process(raylet_pid), environment)
            finally:
                node_processes = psutil.Process(nodes.pid).children(recursive=True)
                kill_process_tree(psutil.Process(nodes.pid))
                psutil.wait_procs(node_processes, timeout=2)
