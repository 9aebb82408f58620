"""How large a worker is, and how many fit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from rung.errors import InputError
from rung.spec.model import Resources

MAX_PER_GPU = 4


@dataclass(frozen=True)
class Slot:
    """CPUs and GPUs: what a worker takes, or what a node has."""

    cpu: float
    gpu: float

    def fit(self, node: "Slot") -> int:
        """How many workers of this size the node holds. A fraction cannot span two cards."""
        by_cpu = int(node.cpu / self.cpu + 1e-6)
        if not self.gpu:
            return by_cpu
        by_gpu = node.gpu // self.gpu if self.gpu >= 1 else node.gpu * int(1 / self.gpu + 1e-6)
        return min(by_cpu, int(by_gpu))


def choose_slot(asked: Resources, nodes: Sequence[Slot], workers: int) -> Slot:
    """The size for `workers` at a time. Refuses one that no node holds, now or after growing."""
    gpu, cards = asked.gpu, sum(node.gpu for node in nodes)
    if gpu is None and cards and asked.workers > 1:
        gpu = 1  # NCCL refuses two ranks on one card.
    elif gpu is None and cards:
        cores = max(node.cpu / node.gpu for node in nodes if node.gpu)
        per_card = max(1, min(MAX_PER_GPU, math.ceil(workers / cards), int(cores / asked.cpu)))
        gpu = math.floor(10_000 / per_card) / 10_000  # Ray counts in ten-thousandths.
    slot = Slot(asked.cpu, gpu or 0)
    if not any(slot.fit(node) for node in nodes):
        cpus, gpus = (max((getattr(n, kind) for n in nodes), default=0) for kind in ("cpu", "gpu"))
        raise InputError(
            f"resources: a trial asks for {slot.cpu:g} CPUs and {slot.gpu:g} GPUs on one node, "
            f"but the most that a node has is {cpus:g} CPUs and {gpus:g} GPUs"
        )
    if (room := sum(map(slot.fit, nodes))) < asked.workers:
        raise InputError(f"resources: a trial asks for {asked.workers} workers, and {room} fit")
    return slot
