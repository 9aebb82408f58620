"""Divides a cluster among its searches. Every driver works out the same answer by itself."""

import heapq
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rung.backends.tune.sizing import Slot


@dataclass(frozen=True)
class Claim:
    slot: Slot
    workers: int
    """How many the search could use."""


def shares(claims: Mapping[str, Claim], nodes: Sequence[Slot]) -> dict[str, int]:
    """The workers due to each search, by dominant resource fairness.

    The next worker goes to the search that holds least of the cluster, counting whichever of CPUs
    and GPUs it holds more of. So a search on CPUs takes no GPU out of use.
    """
    cpus, gpus = (sum(getattr(node, kind) for node in nodes) or 1 for kind in ("cpu", "gpu"))
    free = sorted(nodes, key=lambda node: (node.gpu, node.cpu))
    given, first_with_room = dict.fromkeys(claims, 0), dict.fromkeys(claims, 0)
    queue = [(0.0, name) for name in sorted(claims)]
    while queue:
        _, name = heapq.heappop(queue)
        slot, rest = claims[name].slot, range(first_with_room[name], len(free))
        place = next((index for index in rest if _holds(free[index], slot)), None)
        if place is not None and given[name] < claims[name].workers:
            free[place] = Slot(free[place].cpu - slot.cpu, free[place].gpu - slot.gpu)
            given[name], first_with_room[name] = given[name] + 1, place
            heapq.heappush(queue, (given[name] * max(slot.cpu / cpus, slot.gpu / gpus), name))
    return {
        name: min(count, sum(map(claims[name].slot.fit, nodes))) for name, count in given.items()
    }


def _holds(node: Slot, slot: Slot) -> bool:
    return slot.cpu <= node.cpu + 1e-6 and slot.gpu <= node.gpu + 1e-6
