"""Trainables that do no work, and note when they ran in the file that `config["times"]` names."""

import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

CHECKPOINT_BYTES = 50_000_000


def _note(config: dict[str, Any], began: float) -> None:
    with Path(config["times"]).open("a") as file:
        print(began, time.time(), file=file)


def empty(config: dict[str, Any]) -> Iterator[dict[str, float]]:
    _note(config, time.time())
    for epoch in range(1, config["epochs"] + 1):
        loss = (config["x"] - 0.3) ** 2 + (config["y"] - 0.6) ** 2 + 1 / epoch
        yield {"val_loss": loss, "loss": loss / 2, "val_accuracy": 1 - loss, "accuracy": 1 - loss}


class Heavy:
    """Waits a second each epoch, as a host does for its GPU, and has a 50 MB state."""

    def __init__(self, config: dict[str, Any]) -> None:
        import torch

        self.config, self.epoch = config, 0
        self.weights = torch.ones(CHECKPOINT_BYTES // 4)

    def step(self) -> dict[str, float]:
        began = time.time()
        time.sleep(1)
        self.epoch += 1
        _note(self.config, began)
        return {"val_loss": (self.config["x"] - 0.3) ** 2 + 1 / self.epoch}

    def state_dict(self) -> dict[str, Any]:
        return {"weights": self.weights, "epoch": self.epoch}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.weights, self.epoch = state["weights"], state["epoch"]


def sleeper(config: dict[str, Any]) -> dict[str, float]:
    """Waits until every worker has a trial."""
    _note(config, time.time())
    while len(Path(config["times"]).read_bytes().splitlines()) < int(os.environ["WORKERS"]):
        time.sleep(1)
    return {"val_loss": config["x"]}
