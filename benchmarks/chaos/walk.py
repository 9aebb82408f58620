"""A trainable whose every epoch depends on all before it, and which notes each one that begins."""

import copy
import json
import os
import random
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch

CHECKPOINT_BYTES = 8_000_000


def curves(trials: Sequence[Any], seeds: Sequence[int], epochs: int) -> list[list[float]]:
    """What `Walk` reports in each recorded trial if nothing disturbs it."""
    walkers = [(random.Random(seed), t.params["x"]) for t, seed in zip(trials, seeds, strict=True)]
    positions, found = [0.0] * len(trials), [[] for _ in trials]
    for epoch in range(epochs):
        for n, change in ((t.number, c) for t in trials for c in t.changes if c.epoch == epoch):
            walkers[n] = copy.deepcopy(walkers[change.trial][0]), change.params["x"]
            positions[n] = positions[change.trial]
        for n, (rng, x) in enumerate(walkers):
            positions[n] += x * rng.uniform(-0.5, 1)
            found[n].append(positions[n])
    return found


class Walk:
    def __init__(self, config: dict[str, Any]) -> None:
        self.config, self.epoch, self.position = config, 0, 0.0
        self.weights = torch.ones(CHECKPOINT_BYTES // 4)
        random.seed(config["seed"])  # Only Rung's checkpoint carries the generator on.
        self.is_grouped = int(os.environ.get("WORLD_SIZE", 1)) > 1
        if self.is_grouped:
            torch.distributed.init_process_group("gloo")

    def step(self) -> dict[str, float]:
        self.epoch += 1
        start = [self.config["x"], self.epoch, os.getpid(), int(os.environ.get("RANK", 0))]
        with Path(os.environ["CHAOS_JOURNAL"]).open("a") as journal:
            journal.write(json.dumps(start) + "\n")
        time.sleep(self.config["seconds"])
        if self.is_grouped:
            torch.distributed.barrier()
        self.position += self.config["x"] * random.uniform(-0.5, 1)
        return {"score": self.position}

    def state_dict(self) -> dict[str, Any]:
        return {"epoch": self.epoch, "position": self.position, "weights": self.weights}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.epoch, self.position = state["epoch"], state["position"]


def walk(config: dict[str, Any]) -> Iterator[tuple[dict[str, float], dict[str, Any]]]:
    """The same as a generator, which is parked, or else trained again."""
    walker = Walk(config)
    for _ in range(config["epochs"]):
        yield walker.step(), walker.state_dict()
