"""A trainable whose every epoch depends on all before it, and which notes each one that begins."""

import json
import os
import random
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

CHECKPOINT_BYTES = 8_000_000


def curve(x: float, seed: int, epochs: int) -> list[float]:
    """What `Walk` reports if nothing disturbs it."""
    rng, position, scores = random.Random(seed), 0.0, []
    for _ in range(epochs):
        position += x * rng.uniform(-0.5, 1)
        scores.append(position)
    return scores


class Walk:
    def __init__(self, config: dict[str, Any]) -> None:
        import torch

        self.config, self.epoch, self.position = config, 0, 0.0
        self.weights = torch.ones(CHECKPOINT_BYTES // 4)
        random.seed(config["seed"])  # Only Rung's checkpoint carries the generator on.

    def step(self) -> dict[str, float]:
        self.epoch += 1
        with Path(os.environ["CHAOS_JOURNAL"]).open("a") as journal:
            journal.write(json.dumps([self.config["x"], self.epoch, os.getpid()]) + "\n")
        time.sleep(self.config["seconds"])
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
