"""The tuners that are compared, and their regret over many tasks and seeds."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from .peers import AshaCqr, RandomAsha, Stock, TpeHyperband
from .simulation import Tuner, replay
from .tasks import Array, Task

LONGEST = 16
"""The largest budget, in full trainings."""
BUDGETS = np.arange(1, 60 * LONGEST + 1) / 60
"""Where regret is read off. Halves and thirds of a training are among them."""


@dataclass(frozen=True)
class Method:
    title: str
    build: Callable[[Task, int], Tuner]
    package: str
    """Without it, only cached runs can be shown."""


def _rung(**settings: Any) -> Callable[[Task, int], Tuner]:
    def build(task: Task, seed: int) -> Tuner:
        from .rung_tuner import Rung  # Syne Tune's environment need not have Rung.

        return Rung(task, seed, **settings)

    return build


PEERS = {
    "stock": Method("Stock: Ray's `OptunaSearch` and `ASHAScheduler`", Stock, "ray"),
    "random-asha": Method("Random with Ray's `ASHAScheduler`", RandomAsha, "ray"),
    "tpe-hyperband": Method("Optuna's TPE with Hyperband", TpeHyperband, "optuna"),
    "asha-cqr": Method("Syne Tune's `ASHACQR`", AshaCqr, "syne_tune"),
}
METHODS = PEERS | {
    "rung": Method("Rung", _rung(), "rung"),
    "rung-stop": Method("Rung, a trainable that cannot pause", _rung(can_pause=False), "rung"),
    "rung-random": Method("Rung, `method: random`", _rung(method="random"), "rung"),
}


def regrets(name: str, tasks: list[Task], seeds: int, cache: Path | None) -> Array | None:
    """By task, seed and budget. None if the method is not installed and a run is not cached."""
    method, runs = METHODS[name], np.empty((len(tasks), seeds, len(BUDGETS)))
    for seed in range(seeds):
        for index, task in enumerate(tasks):
            path = cache and cache / name / f"{task.family}_{task.name}_{seed}.npy"
            if path and path.exists():
                curve = np.load(path)
            elif find_spec(method.package):
                curve = replay(task, method.build(task, seed), LONGEST * task.epochs)
                if path:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    np.save(path, curve)
            else:
                print(f"Left out {name}: {method.package} is not installed", file=sys.stderr)
                return None
            epochs = (BUDGETS * task.epochs + 1e-9).astype(int)
            runs[index, seed] = curve[epochs.clip(1, len(curve)) - 1]
        print(f"{name}: seed {seed + 1} of {seeds}", file=sys.stderr)
    return runs
