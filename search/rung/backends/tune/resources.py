"""Joins a Ray cluster, and keeps track of the room in it."""

import json
import time
from dataclasses import asdict

import psutil
import ray

from rung.backends.tune import private_ray
from rung.backends.tune.autoscaling import possible_nodes
from rung.backends.tune.sharing import Claim, shares
from rung.backends.tune.sizing import Slot
from rung.errors import InputError
from rung.network import LOOPBACK, head_address

HEARTBEAT_SECONDS = 15


def connect(address: str) -> None:
    """Checks first what Ray would take minutes to give up on."""
    if address != "auto" and head_address(address, "--address")[0] == LOOPBACK:
        private_ray.stay_on_loopback()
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


def living_nodes() -> list[Slot]:
    return list(map(_size, private_ray.living_nodes()))


def nodes() -> list[Slot]:
    """The nodes there are or, if it is more, those that the autoscaler may start."""
    possible = possible_nodes(private_ray.head_address())
    return max(living_nodes(), possible, key=lambda sizes: sum(s.cpu + s.gpu for s in sizes))


def _size(resources: dict[str, float]) -> Slot:
    return Slot(resources.get("CPU", 0), resources.get("GPU", 0))


def claim(search: str, own: Claim) -> tuple[int, bool]:
    """Tells other searches what this one could use.

    Returns how many workers it may, and whether it must give up even its last ones.
    """
    note = json.dumps({**asdict(own), "time": time.time()})
    private_ray.post(search, note)
    claims = {}
    for name, text in (private_ray.posted() | {search: note.encode()}).items():
        other = json.loads(text or "{}")
        if time.time() - other.pop("time", 0) > HEARTBEAT_SECONDS:
            withdraw(name)
        else:
            claims[name] = Claim(**other | {"slot": Slot(**other["slot"])})
    granted = shares(claims, nodes()).get(search, 0)
    is_outranked = any(
        c.priority > own.priority or c.together > 1 for n, c in claims.items() if n != search
    )
    return granted, is_outranked and not granted


def withdraw(search: str) -> None:
    private_ray.post(search, None)


def why_waiting(slot: Slot) -> str:
    free = list(map(_size, private_ray.free_resources()))
    if any(map(slot.fit, free)) or private_ray.has_reserved_room():
        return "waiting for a worker to start"
    wanted = f"waiting for {slot.cpu:g} CPUs and {slot.gpu:g} GPUs on one node"
    if sum(map(slot.fit, nodes())) > sum(map(slot.fit, living_nodes())):
        return f"{wanted}: the autoscaler has yet to start one"
    if not any(map(slot.fit, living_nodes())):
        return f"{wanted}: no such node is in the cluster now"
    most = max(free, key=lambda node: (node.gpu if slot.gpu else 0, node.cpu))
    return f"{wanted}: the cluster is busy, with at most {most.cpu:g} and {most.gpu:g} free"
