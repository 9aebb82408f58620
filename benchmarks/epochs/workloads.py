"""The two searches, stated once for every contender."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

from torch import nn

GRACE, REDUCTION = 1, 4  # Ray's defaults for ASHA


@dataclass(frozen=True)
class Workload:
    """`network` is the `image` trainable's wording for what `build_network` builds."""

    title: str
    network: dict[str, Any]
    space: dict[str, dict[str, Any]]
    epochs: int
    batch_size: int
    augmented: bool = False
    samples: int | None = None  # None for a grid

    @property
    def trials(self) -> int:
        return self.samples or prod(len(domain["values"]) for domain in self.space.values())

    @property
    def constants(self) -> dict[str, Any]:
        augment = {"augment": {"crop": 4, "flip": True}} if self.augmented else {}
        return self.network | augment | {"batch_size": self.batch_size}

    def spec(self, data: dict[str, Any]) -> dict[str, Any]:
        """The search as Rung takes it. Packing and everything else is left to the defaults."""
        asha = {"trials": self.samples, "early_stopping": {"grace": GRACE, "reduction": REDUCTION}}
        return {
            "trainable": "image",
            "method": "bayes" if self.samples else "grid",
            "metric": {"name": "val_accuracy", "goal": "maximize"},
            "epochs": self.epochs,
            "parameters": data | self.constants | self.space,
            **(asha if self.samples else {}),
        }


WORKLOADS = {
    "grid": Workload(
        "Study A's grid",
        network={"dense": 128},
        space={"lr": {"values": [0.01, 0.001, 0.0001]}, "dropout": {"values": [0.3, 0.5, 0.7]}},
        epochs=30,
        batch_size=128,
    ),
    "asha": Workload(
        "ASHA on study B's network",
        network={"depth": 6, "batch_norm": True, "feature_dropout": 0.5, "dense": 256},
        space={
            "lr": {"min": 1e-4, "max": 1e-2, "log": True},
            "weight_decay": {"min": 1e-6, "max": 1e-3, "log": True},
            "dropout": {"min": 0.1, "max": 0.5},
        },
        epochs=27,
        batch_size=200,
        augmented=True,
        samples=32,
    ),
}


def describe_data(source: str, train_size: int | None) -> dict[str, Any]:
    """The `image` trainable's parameters for all of CIFAR-10, or for a part of it."""
    data: dict[str, Any] = {
        "data": str(Path(source).resolve()) if Path(source).exists() else source
    }
    if train_size:
        data |= {"train_size": train_size, "val_fraction": train_size / 9 / 50_000}
    return data


def build_network(workload: str, dropout: float) -> nn.Module:
    """Study A's or study B's network, as one would write it down."""
    layers: list[nn.Module] = []
    for inputs, width in ((3, 32), (32, 64), (64, 128)):
        if workload == "grid":
            layers += [nn.Conv2d(inputs, width, 3, padding=1), nn.ReLU(inplace=True)]
        else:
            for channels in (inputs, width):
                layers += [nn.Conv2d(channels, width, 3, padding=1), nn.BatchNorm2d(width)]
                layers.append(nn.ReLU(inplace=True))
        layers.append(nn.MaxPool2d(2))
    layers += [nn.Flatten()] if workload == "grid" else [nn.Flatten(), nn.Dropout(0.5)]
    hidden = WORKLOADS[workload].network["dense"]
    head = [nn.Linear(2048, hidden), nn.ReLU(), nn.Dropout(dropout), nn.Linear(hidden, 10)]
    return nn.Sequential(*layers, *head)
