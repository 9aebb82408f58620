"""Starts or joins a Ray cluster, and keeps track of the room in it."""

import json
import time
from pathlib import Path
from unittest.mock import patch

import ray
from ray._private import state
from ray._private.node import Node
from ray.experimental import internal_kv as kv

from rung.driver.sizing import Slot, fair_share
from rung.errors import InputError

HEARTBEAT_SECONDS = 15
MAX_NODES_PER_GROUP = 1000
_NAMESPACE = "rung-searches"


def connect(address: str | None, pip: list[str], scratch: Path) -> None:
    runtime_env = {"pip": pip} if pip else None
    if address:
        try:
            ray.init(address, runtime_env=runtime_env, log_to_driver=False)
        except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
            raise InputError(f"cannot join the Ray cluster at {address}: {error}") from None
        return
    # A private cluster has no use for these helpers. They cost seconds to start, and the API
    # server asks cloud metadata addresses where it runs even when usage reports are off.
    with (
        patch.object(Node, "start_api_server"),
        patch.object(Node, "start_monitor"),
        patch.object(Node, "start_log_monitor"),
        patch("ray._private.utils.get_dashboard_dependency_error", return_value=ImportError()),
    ):
        ray.init(
            "local",
            runtime_env=runtime_env,
            log_to_driver=False,
            include_dashboard=False,
            object_store_memory=100_000_000,
            _temp_dir=str(scratch),
        )


def own_address() -> str:
    return str(ray.util.get_node_ip_address())


def nodes() -> list[Slot]:
    """The nodes there are or, if it is more, those that the autoscaler may start."""
    alive = [_size(node["Resources"]) for node in ray.nodes() if node["Alive"]]
    config = state.state.get_cluster_config()
    possible = [
        _size(dict(group.resources))
        for group in (config.node_group_configs if config else [])
        for _ in range(MAX_NODES_PER_GROUP if group.max_count < 0 else group.max_count)
    ]
    return max(alive, possible, key=lambda sizes: sum(size.cpu + size.gpu for size in sizes))


def _size(resources: dict[str, float]) -> Slot:
    return Slot(resources.get("CPU", 0), resources.get("GPU", 0))


def claim(search: str, slot: Slot, workers: int) -> int:
    """Tells other searches that this one could use `workers`, and returns how many it may."""
    slots = sum(slot.fit(node) for node in nodes())
    if not slots:
        return 0
    own = {"need": min(1, workers / slots), "time": time.time()}
    kv._internal_kv_put(search, json.dumps(own), namespace=_NAMESPACE)
    needs = {}
    for key in kv._internal_kv_list("", namespace=_NAMESPACE):
        other = json.loads(kv._internal_kv_get(key, namespace=_NAMESPACE) or "{}")
        if time.time() - other.get("time", 0) > HEARTBEAT_SECONDS:
            withdraw(key.decode())
        else:
            needs[key.decode()] = other["need"]
    return min(workers, fair_share({**needs, search: own["need"]}, search, slots))


def withdraw(search: str) -> None:
    kv._internal_kv_del(search, namespace=_NAMESPACE)


def why_waiting(slot: Slot) -> str:
    free = _size(ray.available_resources())
    if slot.fit(free):
        return "waiting for a worker to start"
    return (
        f"waiting for {slot.cpu:g} CPUs and {slot.gpu:g} GPUs: the cluster is busy or growing, "
        f"with {free.cpu:g} and {free.gpu:g} free"
    )
