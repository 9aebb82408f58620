"""The tuners that are compared, and their regret over many tasks and seeds."""

import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from .peers import GpHyperband, OneEpoch, RandomAsha, Stock, TpeHyperband
from .simulation import READINGS, Setting, Tuner, replay
from .syne_peers import SyneTune
from .tasks import Array, Task

Run = Callable[[Task, int, Setting], Array]
"""Gives the regret at each budget, for a task and a seed."""


@dataclass(frozen=True)
class Method:
    title: str
    run: Run
    package: str
    """Without it, only cached runs can be shown."""


def _replayed(build: Callable[[Task, int], Tuner]) -> Run:
    return lambda task, seed, setting: replay(task, build(task, seed), setting)


def _syne(name: str, **options: Any) -> Run:
    return _replayed(partial(SyneTune, name, **options))


def _one_epoch(task: Task, seed: int, setting: Setting) -> Array:
    """Up to a quarter, a half and all of the budget, from a run that was planned for each."""
    regrets = np.empty(READINGS)
    for share in (1, 2, 4):
        part = replace(setting, trainings=setting.trainings // share)
        run = replay(task, OneEpoch(task, seed, part.trainings), part)
        regrets[: READINGS // share] = run[share - 1 :: share]
    return regrets


def _rung(is_class: bool = True, **keys: Any) -> Run:
    def run(task: Task, seed: int, setting: Setting) -> Array:
        from .rung_tuner import replay_rung  # Syne Tune's environment need not have Rung.

        return replay_rung(task, seed, setting, is_class, **keys)

    return run


PEERS = {
    "stock": Method("Stock: Ray's `OptunaSearch` and `ASHAScheduler`", _replayed(Stock), "ray"),
    "random-asha": Method("Random with Ray's `ASHAScheduler`", _replayed(RandomAsha), "ray"),
    "tpe-hyperband": Method("Optuna's TPE with Hyperband", _replayed(TpeHyperband), "optuna"),
    "gp-hyperband": Method("Optuna's `GPSampler` with Hyperband", _replayed(GpHyperband), "torch"),
    "one-epoch": Method("One epoch for all, then the top three", _one_epoch, "numpy"),
    "asha-cqr": Method("Syne Tune's `ASHACQR`", _syne("ASHACQR"), "syne_tune"),
    "pasha": Method("Syne Tune's PASHA", _syne("PASHA"), "syne_tune"),
    "mobster": Method("Syne Tune's MOBSTER", _syne("MOBSTER", type="promotion"), "syne_tune"),
    "hyper-tune": Method(
        "Syne Tune's Hyper-Tune", _syne("HyperTune", type="promotion", brackets=4), "syne_tune"
    ),
    "dyhpo": Method("Syne Tune's DyHPO", _syne("DyHPO"), "syne_tune"),
}
METHODS = PEERS | {
    "rung": Method("Rung", _rung(), "rung"),
    "rung-parked": Method("Rung, a generator, four parked", _rung(False, max_parked=4), "rung"),
    "rung-unparked": Method("Rung, a generator, none parked", _rung(False, max_parked=0), "rung"),
    "rung-random": Method("Rung, `method: random`", _rung(method="random"), "rung"),
}


def regrets(
    name: str, tasks: list[Task], seeds: int, setting: Setting, cache: Path | None
) -> Array | None:
    """By task, seed and budget. A method that is not installed gets the seeds that are cached."""
    runs = []
    with ProcessPoolExecutor() as processes:
        by_seed = [
            processes.map(partial(_regret, name, seed, setting, cache), tasks)
            for seed in range(seeds)
        ]
        for seed, found in enumerate(map(list, by_seed)):
            if any(run is None for run in found):
                missing = METHODS[name].package
                print(f"{name}: {seed} seeds, as {missing} is missing", file=sys.stderr)
                break
            runs.append(found)
            print(f"{name}: seed {seed + 1} of {seeds}", file=sys.stderr)
    return np.array(runs).swapaxes(0, 1) if runs else None


def _regret(name: str, seed: int, setting: Setting, cache: Path | None, task: Task) -> Array | None:
    path = cache and cache / str(setting) / name / f"{task.name}_{seed}.npy"
    if path and path.exists():
        return np.load(path)
    if not find_spec(METHODS[name].package):
        return None
    with threadpool_limits(1):
        run = METHODS[name].run(task, seed, setting)
    if path and name in PEERS:
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, run)
    return run
