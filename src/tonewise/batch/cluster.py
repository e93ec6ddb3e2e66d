"""A parallel map over a Ray cluster that the user has started."""

import hashlib
import logging
import os
import socket
import sys
from collections.abc import Callable, Generator, Iterable
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from tonewise.runtime.errors import TonewiseError, UsageError
from tonewise.runtime.models.model import EmotionModel
from tonewise.runtime.utils.files import get_cache_directory, write_atomically

# Ray reads these on import. Without the second, it determines this machine's address by connecting a socket
# to a public address, although the local node already knows it.
os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}

import ray

MAX_RETRIES = 5  # For a task whose worker or node was lost.
CONNECT_TIMEOUT_S = 10
RESCALE_INTERVAL_S = 5  # How often to check for nodes that have joined.
RECIPE_MODULE_PREFIX = "recipe_"


class Cluster:
    @property
    def core_count(self) -> int:
        return max(1, int(ray.cluster_resources().get("CPU", 0)))

    def get_max_task_cores(self, *, gpus: int) -> int:
        """Return the most cores on any node with `gpus` GPUs. A larger request would wait indefinitely."""
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        if not (core_counts := [int(node.get("CPU", 0)) for node in nodes if node.get("GPU", 0) >= gpus]):
            raise TonewiseError("no node of the cluster has a GPU; use --device cpu")
        return max(1, *core_counts)

    def map_unordered[Shared, Item, Result](
        self,
        function: Callable[[Shared, Item], Result],
        shared: Shared,
        items: Iterable[Item],
        *,
        cores: int = 1,
        gpus: int = 0,
    ) -> Generator[tuple[Item, Result], None, None]:
        """Yield each item with its result, in completion order. `shared` is sent once to each worker."""
        _register_recipe_modules()
        remote_call: Any = ray.remote(num_cpus=cores, num_gpus=gpus, max_retries=MAX_RETRIES)(_call_on_node)
        shared_references = [ray.put(shared)]  # Outside a list, Ray would deserialize it for every item.
        pending_items, running_items = iter(items), dict[Any, Item]()
        try:
            while True:
                for item in islice(pending_items, max(0, 2 * self.core_count - len(running_items))):
                    reference = remote_call.remote(function, shared_references, item, os.getcwd())  # noqa: PTH109
                    running_items[reference] = item
                if not running_items:
                    return
                for reference in ray.wait(list(running_items), timeout=RESCALE_INTERVAL_S)[0]:
                    yield running_items.pop(reference), ray.get(reference)
        except ray.exceptions.RayError as error:
            original_error = getattr(error, "cause", None) or error
            if isinstance(original_error, TonewiseError):
                raise original_error from None
            last_line = f"{type(original_error).__name__}: {original_error}".strip().splitlines()[-1]
            raise TonewiseError(f"the cluster failed: {last_line}") from error
        finally:
            for reference in running_items:
                ray.cancel(reference, force=True)


def connect_cluster(address: str) -> Cluster:
    """Connect, until exit, to the cluster at HOST:PORT or to the local one for "auto". Never start one."""
    if not ray.is_initialized():  # Otherwise, after ray.shutdown(), the first task would start a cluster.
        _get_cluster.cache_clear()
    return _get_cluster(address)


@lru_cache(maxsize=1)
def _get_cluster(address: str) -> Cluster:
    if not ray.is_initialized():
        _initialize_ray(_resolve_auto_address() if address == "auto" else address)
    elif address not in ("auto", current_address := ray.get_runtime_context().gcs_address):
        # Disconnecting would end the caller's own tasks, and any cluster that their ray.init() started.
        raise UsageError(
            f"cannot connect to {address}: this program is already connected to {current_address}; "
            "pass auto, or call ray.shutdown()"
        )
    ray.util.register_serializer(
        EmotionModel, serializer=lambda model: model.path.read_bytes(), deserializer=_deserialize_model
    )
    return Cluster()


def _resolve_auto_address() -> str:
    """Read the two sources that `ray.init` documents, so that their address can be validated first.

    RAY_ADDRESS=local would start a cluster, and the address file may be stale.
    """
    if address := os.environ.get("RAY_ADDRESS"):
        return address
    default_directory = os.environ.get("TMPDIR", "/tmp") if sys.platform == "linux" else "/tmp"
    try:
        path = Path(os.environ.get("RAY_TMPDIR", default_directory), "ray", "ray_current_cluster")
        return path.read_text().strip() or "auto"
    except OSError:
        return "auto"  # Ray then searches the running processes.


def _initialize_ray(address: str) -> None:
    if address != "auto":
        _check_reachable(address)
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        reason = " ".join(str(error.__cause__ or error).split())
        if reason.startswith("Could not find any running Ray instance"):
            raise TonewiseError(
                "no cluster is running on this machine; start one with `ray start`"
            ) from error
        if reason.startswith("No node info found"):
            reason = "this machine is not one of its nodes; run the command on a node"
        raise TonewiseError(f"cannot join the cluster at {address}: {reason}") from error


def _check_reachable(address: str) -> None:
    """Fail quickly. `ray.init` would retry for minutes."""
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 1 << 16) or "/" in host:
        raise UsageError(f"cluster address must be HOST:PORT of Ray's head node, or auto, got {address}")
    try:
        socket.create_connection((host.strip("[]"), int(port)), CONNECT_TIMEOUT_S).close()
    except OSError as error:
        raise TonewiseError(f"cannot reach a cluster at {address}: {error.strerror or error}") from error


def _register_recipe_modules() -> None:
    """Pickle a user's recipe and its sibling modules by value, since they are not installed on the nodes."""
    module_files = {
        name: vars(module).get("__file__")
        for name, module in list(sys.modules.items())
        if hasattr(module, "__dict__")
    }
    recipe_directories = {
        Path(file).resolve().parent
        for name, file in module_files.items()
        if file and name.startswith(RECIPE_MODULE_PREFIX)
    }
    for directory in recipe_directories:
        for name, file in module_files.items():
            package = name.partition(".")[0]
            is_sibling = file and Path(file).with_suffix("").is_relative_to(directory / package)
            if name.startswith(RECIPE_MODULE_PREFIX) or (is_sibling and package != "tonewise"):
                ray.cloudpickle.register_pickle_by_value(sys.modules[name])


def _call_on_node(
    function: Callable[[Any, Any], Any], shared_references: list[Any], item: object, working_directory: str
) -> Any:
    # Relative paths resolve as on the driver, if its working directory is shared.
    os.chdir(working_directory if os.path.isdir(working_directory) else os.sep)  # noqa: PTH112
    return function(_fetch_shared(shared_references[0]), item)


@lru_cache(maxsize=1)
def _fetch_shared(reference: Any) -> Any:
    return ray.get(reference)


def _deserialize_model(content: bytes) -> EmotionModel:
    """The model is sent by content, so that nodes need neither its file nor network access."""
    path = get_cache_directory() / "cluster" / f"{hashlib.sha256(content).hexdigest()[:32]}.onnx"
    if not path.exists() or path.read_bytes() != content:  # Missing or corrupt.
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(content)
    return EmotionModel(path)
