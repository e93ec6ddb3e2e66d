"""A Ray cluster of two nodes on loopback, until stdin closes. `ray start` would probe a public address."""

import json
import sys

from ray.cluster_utils import Cluster

NODE_OPTIONS = {
    "node_ip_address": "127.0.0.1",
    "num_cpus": 1,
    "object_store_memory": 150 << 20,
    "resources": {"TPU": 0},  # TPU detection would query Google's metadata service.
    "include_log_monitor": False,
}
HEALTH_CHECK_CONFIG = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 500,
    "health_check_failure_threshold": 4,
}

if __name__ == "__main__":
    cluster = Cluster()
    cluster.add_node(
        **NODE_OPTIONS, include_dashboard=False, no_monitor=True, _system_config=HEALTH_CHECK_CONFIG
    )
    [raylet] = cluster.add_node(**NODE_OPTIONS).all_processes["raylet"]
    print(json.dumps([cluster.address, raylet.process.pid]), flush=True)  # noqa: T201
    sys.stdin.read()
