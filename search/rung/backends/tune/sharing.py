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
    together: int = 1
    """How many it needs for one trial."""
    priority: int = 0


def shares(claims: Mapping[str, Claim], nodes: Sequence[Slot]) -> dict[str, int]:
    """The workers due to each search, by dominant resource fairness.

    The next worker goes to the search that holds least of the cluster, counting whichever of CPUs
    and GPUs it holds more of. So a search on CPUs takes no GPU out of use. A higher priority
    is served in full first.
    """
    cpus, gpus = (sum(getattr(node, kind) for node in nodes) or 1 for kind in ("cpu", "gpu"))
    free = sorted(nodes, key=lambda node: (node.gpu, node.cpu))
    given, first_with_room = dict.fromkeys(claims, 0), dict.fromkeys(claims, 0)
    queue = sorted((-claim.priority, 0.0, name) for name, claim in claims.items())
    while queue:
        order, _, name = heapq.heappop(queue)
        claim, before = claims[name], dict[int, Slot]()
        slot, count = claim.slot, given[name]
        for _ in range(claim.together if count < claim.workers else 0):
            rest = range(first_with_room[name], len(free))
            if (place := next((i for i in rest if _holds(free[i], slot)), None)) is not None:
                before.setdefault(place, free[place])
                free[place] = Slot(free[place].cpu - slot.cpu, free[place].gpu - slot.gpu)
                count, first_with_room[name] = count + 1, place
        if count == given[name] + claim.together:
            given[name] = count
            heapq.heappush(queue, (order, count * max(slot.cpu / cpus, slot.gpu / gpus), name))
        else:
            for place, room in before.items():
                free[place] = room
    return {
        name: min(count, sum(map(claims[name].slot.fit, nodes))) for name, count in given.items()
    }


def _holds(node: Slot, slot: Slot) -> bool:
    return slot.cpu <= node.cpu + 1e-6 and slot.gpu <= node.gpu + 1e-6
