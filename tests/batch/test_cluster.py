"""The commands on a real cluster. The last test kills a node."""

import csv
import json
import shutil
import socket
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from tests.batch.conftest import kill_process_tree
from tests.support.audio import read_manifest
from tests.support.paths import REPOSITORY_ROOT
from tests.support.waiting import wait_until

RECIPE_PATH = REPOSITORY_ROOT / "examples" / "my_recipe.py"


def wait_for_exit(process):
    try:
        return *process.communicate(timeout=300), process.returncode
    finally:
        process.kill()


@pytest.fixture
def analyze_arguments(data, tmp_path, recognizer):
    (tmp_path / "calls").mkdir()
    for row in read_manifest(data / "emodb")[::10]:
        shutil.copy(row["path"], tmp_path / "calls")
    (tmp_path / "calls" / "09-bad.wav").touch()
    return ["analyze", "calls", "--format", "jsonl", "--labels", "angry,sad,neutral"]


def test_analyze_matches_local_run(cluster, analyze_arguments, tmp_path):
    local = wait_for_exit(cluster.start_command(*analyze_arguments, cwd=tmp_path))
    assert local[1:] == ("tonewise: calls/09-bad.wav: the file is empty\n", 1)
    assert (
        wait_for_exit(cluster.start_command(*analyze_arguments, "--cluster", cluster.address, cwd=tmp_path))
        == local
    )


def test_crossval_with_custom_recipe_matches_local_run(cluster, data, tmp_path):
    rows = [row for row in read_manifest(data / "emodb") if row["emotion"] in ("angry", "sad")][::5]
    with (tmp_path / "corpus.csv").open("w", newline="") as file:
        csv.writer(file).writerows([rows[0].keys(), *(row.values() for row in rows)])
    (tmp_path / "recipes").mkdir()
    shutil.copy(RECIPE_PATH, tmp_path / "recipes" / "parts.py")
    (tmp_path / "recipes" / "custom.py").write_text(
        "from parts import *\n\nclass CustomNetwork(MyNetwork): ...\n\n"
        "RECIPE = Recipe(name='custom', settings=MySettings(), inputs=RECIPE.inputs, network=CustomNetwork)\n"
    )
    command = "crossval corpus.csv --recipe recipes/custom.py --set epochs=2 --folds 2 --threads 1".split()
    runs = {
        name: cluster.start_command(
            *command,
            "--json",
            f"{name}.json",
            *cluster_arguments,
            cwd=tmp_path,
            TONEWISE_CACHE=str(tmp_path / name),
        )
        for name, cluster_arguments in {"local": [], "distributed": ["--cluster", "auto"]}.items()
    }
    assert [wait_for_exit(run)[1:] for run in runs.values()] == [("", 0)] * 2
    local, distributed = (json.loads((tmp_path / f"{name}.json").read_text()) for name in runs)
    assert distributed == local
    has_cached_features = [any((tmp_path / name).rglob("*.npz")) for name in runs]
    assert has_cached_features == [True, False]  # The nodes did the training.


@pytest.mark.parametrize("from_environment", [False, True])
@pytest.mark.parametrize(
    ("address", "status", "message"),
    [("local", 2, "must be HOST:PORT"), ("127.0.0.1:{}", 1, "cannot reach a cluster")],
)
def test_invalid_address_starts_no_cluster(
    cluster, analyze_arguments, tmp_path, address, status, message, from_environment
):
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        address = address.format(closed_socket.getsockname()[1])
        address_argument, variables = (
            ("auto", {"RAY_ADDRESS": address}) if from_environment else (address, {})
        )
        run = cluster.start_command(
            *analyze_arguments, "--cluster", address_argument, cwd=tmp_path, **variables
        )
        stdout, stderr, exit_status = wait_for_exit(run)
    assert (stdout, exit_status, stderr.count("\n")) == ("", status, 1)
    assert message in stderr


def test_auto_rejects_stale_address_file(cluster, analyze_arguments, tmp_path):
    (tmp_path / "ray").mkdir()
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        (tmp_path / "ray" / "ray_current_cluster").write_text(f"127.0.0.1:{closed_socket.getsockname()[1]}")
        run = cluster.start_command(
            *analyze_arguments, "--cluster", "auto", cwd=tmp_path, RAY_TMPDIR=str(tmp_path)
        )
        _, stderr, exit_status = wait_for_exit(run)
    assert exit_status == 1 and "cannot reach a cluster" in stderr


def test_reports_wrong_token(cluster, analyze_arguments, tmp_path):
    run = cluster.start_command(
        *analyze_arguments, "--cluster", cluster.address, cwd=tmp_path, RAY_AUTH_TOKEN="0" * 64
    )
    stdout, stderr, exit_status = wait_for_exit(run)
    assert (stdout, exit_status) == ("", 1) and "Traceback" not in stderr
    assert stderr.splitlines()[-1].startswith("tonewise: cannot join")  # Ray prints a line first.
    assert "ray get-auth-token" in stderr


RAY_USER_PROGRAM = """
import sys, pytest
from tonewise import TonewiseError
from tonewise.batch.cluster import connect_cluster, ray

ray.init(sys.argv[1])
reference = ray.put("value")
assert connect_cluster("auto").get_max_task_cores(gpus=0) == 1 and ray.get(reference) == "value"
with pytest.raises(TonewiseError, match="has a GPU"):
    connect_cluster(sys.argv[1]).get_max_task_cores(gpus=1)
ray.shutdown()
connect_cluster(sys.argv[1])
assert ray.is_initialized()
"""


def test_keeps_existing_ray_connection(cluster):
    command = [sys.executable, "-c", RAY_USER_PROGRAM, cluster.address]
    subprocess.run(command, env=cluster.environment, check=True, timeout=300)


def test_retries_tasks_of_lost_node(cluster, analyze_arguments, tmp_path):
    def suspend_reading_process():
        """Suspend a second-node process that has a recording open, so that its task is certainly lost."""
        for process in cluster.second_node.children(recursive=True):
            with suppress(psutil.Error):
                if process.ppid() != cluster.second_node.pid:
                    process.suspend()
                    if any("calls" in file.path for file in process.open_files()):
                        return True
                    process.resume()
        assert run.poll() is None, "the second node was given no work"
        return False

    for copy_index in range(5):
        (tmp_path / "calls" / f"copy{copy_index}").mkdir()
        for file in (tmp_path / "calls").glob("*.flac"):
            (tmp_path / "calls" / f"copy{copy_index}" / file.name).symlink_to(file)
    wait_for_exit(cluster.start_command(*analyze_arguments, "-o", "local.jsonl", cwd=tmp_path))
    run = cluster.start_command(
        *analyze_arguments, "-o", "distributed.jsonl", "--cluster", cluster.address, cwd=tmp_path
    )
    wait_until(suspend_reading_process)
    kill_process_tree(cluster.second_node)
    assert wait_for_exit(run)[2] == 1  # For the empty file.
    assert (tmp_path / "distributed.jsonl").read_text() == (tmp_path / "local.jsonl").read_text()
