"""Trainables that note each epoch on their node's disk, and wait there for the test's signal."""

import importlib
import json
import os
import time
from pathlib import Path

from formula import curve


def note(config: dict, epoch: int) -> None:
    facts = {
        "x": config["x"],
        "epoch": epoch,
        "cards": os.environ.get("CUDA_VISIBLE_DEVICES"),
        "threads": os.environ.get("OMP_NUM_THREADS"),
    }
    with (Path.home() / f"{config['label']}.jsonl").open("a") as file:
        file.write(json.dumps(facts) + "\n")


def is_released(config: dict) -> bool:
    return (Path.home() / f"{config['label']}.go").exists()


def wait_for_release(config: dict) -> None:
    while not is_released(config):
        time.sleep(0.05)


class Curve:
    """Waits in the middle of its third epoch."""

    def __init__(self, config: dict) -> None:
        self.config, self.epoch = config, 0

    def step(self) -> dict[str, float]:
        self.epoch += 1
        note(self.config, self.epoch)
        print(f"epoch {self.epoch} of x={self.config['x']}")
        if self.epoch == 3:
            wait_for_release(self.config)
        offset = float(Path(self.config["data"], "offset.txt").read_text())
        return {"score": offset + curve(self.config["x"], self.epoch)}

    def test(self) -> dict[str, float]:
        return {"test_score": 10 * self.config["x"] + self.epoch}

    def state_dict(self) -> dict:
        return {"x": self.config["x"], "epoch": self.epoch}

    def load_state_dict(self, state: dict) -> None:
        self.epoch = state["epoch"]


class Climber(Curve):
    """Improves until it is released, so with `patience` it lasts as long as the test wants."""

    def step(self) -> dict[str, float]:
        self.epoch += 1
        note(self.config, self.epoch)
        time.sleep(0.3)
        return {"score": 0 if is_released(self.config) else self.epoch}


def waiter(config: dict):
    note(config, 1)
    wait_for_release(config)
    yield {"score": config["x"]}


def summer(config: dict):
    """An import statement would have the probes that get make-believe GPUs checked for CUDA."""
    torch = importlib.import_module("torch")
    note(config, 1)
    torch.distributed.init_process_group("gloo")
    torch.distributed.all_reduce(total := torch.tensor(config["x"]))
    return total.item()


def teller(config: dict):
    """Needs a package and a secret, and is careless with the secret."""
    import extra_package

    note(config, 1)
    secret = os.environ["API_TOKEN"]
    print(f"my token is {secret}")
    if config["x"] == 2:
        raise ValueError(f"refused: {secret}")
    yield {"score": extra_package.VALUE + len(secret)}
