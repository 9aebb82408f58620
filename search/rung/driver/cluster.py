"""Joins a Ray cluster, and keeps track of the room in it."""

import json
import time

import psutil
import ray
from ray._private import ray_constants, state
from ray._raylet import GcsClientOptions  # type: ignore[attr-defined]
from ray.core.generated.gcs_pb2 import PlacementGroupTableData  # type: ignore[attr-defined]
from ray.experimental import internal_kv as kv

from rung.cluster.network import LOOPBACK, head_address
from rung.driver.sharing import Claim, shares
from rung.driver.sizing import Slot
from rung.errors import InputError

HEARTBEAT_SECONDS = 15
MAX_NODES_PER_GROUP = 1000
_NAMESPACE = "rung-searches"


def connect(address: str) -> None:
    """Checks first what Ray would take minutes to give up on."""
    if address != "auto" and head_address(address, "--address")[0] == LOOPBACK:
        vars(ray_constants)["ENABLE_RAY_CLUSTER"] = False  # Else Ray looks on the network for it.
    if all(process.info["name"] != "raylet" for process in psutil.process_iter(["name"])):
        raise InputError(
            f"--address {address} works only on a node of that cluster, and this machine is none; "
            "give its Jobs API, http://HOST:8265, or make this one with `rung up --join`"
        )
    try:
        ray.init(address, log_to_driver=False)
    except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
        raise InputError(f"cannot join the Ray cluster at {address}: {error}") from None


def own_address() -> str:
    return str(ray.util.get_node_ip_address())


def nodes() -> list[Slot]:
    """The nodes there are or, if it is more, those that the autoscaler may start."""
    config = state.state.get_cluster_config()
    possible = [
        _size(dict(group.resources))
        for group in (config.node_group_configs if config else [])
        for _ in range(MAX_NODES_PER_GROUP if group.max_count < 0 else group.max_count)
    ]
    return max(_alive(), possible, key=lambda sizes: sum(size.cpu + size.gpu for size in sizes))


def look_at(address: str) -> None:
    """Lets a process that runs no search call `nodes`, without the cost of joining."""
    options = GcsClientOptions.create(address, None, True, False)
    state.state._initialize_global_state(options)


def _alive() -> list[Slot]:
    return [_size(node["Resources"]) for node in state.state.node_table() if node["Alive"]]


def _size(resources: dict[str, float]) -> Slot:
    return Slot(resources.get("CPU", 0), resources.get("GPU", 0))


def claim(search: str, slot: Slot, workers: int) -> int:
    """Tells other searches that this one could use `workers`, and returns how many it may."""
    own = {"cpu": slot.cpu, "gpu": slot.gpu, "workers": workers, "time": time.time()}
    kv._internal_kv_put(search, json.dumps(own), namespace=_NAMESPACE)
    claims = {search: Claim(slot, workers)}
    for name in {key.decode() for key in kv._internal_kv_list("", namespace=_NAMESPACE)} - {search}:
        other = json.loads(kv._internal_kv_get(name, namespace=_NAMESPACE) or "{}")
        if time.time() - other.get("time", 0) > HEARTBEAT_SECONDS:
            withdraw(name)
        else:
            claims[name] = Claim(Slot(other["cpu"], other["gpu"]), other["workers"])
    return shares(claims, nodes())[search]


def withdraw(search: str) -> None:
    kv._internal_kv_del(search, namespace=_NAMESPACE)


def why_waiting(slot: Slot) -> str:
    free = [_size(node) for node in state.available_resources_per_node().values()]
    if any(map(slot.fit, free)) or _has_reserved_room():
        return "waiting for a worker to start"
    wanted = f"waiting for {slot.cpu:g} CPUs and {slot.gpu:g} GPUs on one node"
    if not any(map(slot.fit, _alive())):
        return f"{wanted}: no such node is in the cluster now"
    most = max(free, key=lambda node: (node.gpu if slot.gpu else 0, node.cpu))
    return f"{wanted}: the cluster is busy, with at most {most.cpu:g} and {most.gpu:g} free"


def _has_reserved_room() -> bool:
    """Whether what looks taken is this search's own, for workers that are still starting."""
    own = ray.get_runtime_context().get_job_id()
    table = state.state._connect_and_get_accessor().get_placement_group_table()
    groups = map(PlacementGroupTableData.FromString, table)
    return any(g.creator_job_id.hex() == own and g.state == g.CREATED for g in groups)
