"""The other tuners: each library's own objects with their defaults, driven without a cluster."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import optuna

from .tasks import Task

optuna.logging.set_verbosity(optuna.logging.ERROR)


class Peer(ABC):
    """Another tuner.

    Left alone, some would train a diverged trial to its end and learn nothing from it. To their
    benefit it ends at once here, and they are told the worst loss of the search so far.
    """

    def __init__(self, task: Task, seed: int) -> None:
        self.task = task
        self._count = 0
        self._worst = -math.inf

    def next(self) -> tuple[int, Sequence[float]] | None:
        number, self._count = self._count, self._count + 1
        config = self.suggest(number)
        return number, [config[name] for name in self.task.parameters]

    def report(self, number: int, epoch: int, loss: float, seconds: float) -> bool:
        if diverged := math.isnan(loss):
            loss = self._worst if math.isfinite(self._worst) else np.nanmax(self.task.losses)
        else:
            self._worst = max(self._worst, loss)
        return self.judge(number, epoch, loss, is_last=diverged or epoch == self.task.epochs)

    @abstractmethod
    def suggest(self, number: int) -> dict[str, float]: ...

    @abstractmethod
    def judge(self, number: int, epoch: int, loss: float, is_last: bool) -> bool:
        """Whether the trial carries on."""


class Stock(Peer):
    """Ray Tune's `OptunaSearch` and `ASHAScheduler`, called in the order that Tune calls them."""

    def __init__(self, task: Task, seed: int, sampler: Any = None) -> None:
        from ray.tune.schedulers import ASHAScheduler
        from ray.tune.search.optuna import OptunaSearch

        super().__init__(task, seed)
        space: Any = dict.fromkeys(task.parameters, optuna.distributions.FloatDistribution(0, 1))
        seeding = {"sampler": sampler} if sampler else {"seed": seed}
        self._search = OptunaSearch(space, metric="loss", mode="min", **seeding)
        self._scheduler: Any = ASHAScheduler(metric="loss", mode="min", max_t=task.epochs)

    def suggest(self, number: int) -> dict[str, float]:
        self._scheduler.on_trial_add(None, SimpleNamespace(trial_id=str(number)))
        return self._search.suggest(str(number)) or {}

    def judge(self, number: int, epoch: int, loss: float, is_last: bool) -> bool:
        trial = SimpleNamespace(trial_id=str(number))
        result = {"loss": loss, "training_iteration": epoch}
        if self._scheduler.on_trial_result(None, trial, result) == "CONTINUE" and not is_last:
            self._search.on_trial_result(trial.trial_id, result)
            return True
        self._scheduler.on_trial_complete(None, trial, result)
        self._search.on_trial_complete(trial.trial_id, result)
        return False


class RandomAsha(Stock):
    def __init__(self, task: Task, seed: int) -> None:
        super().__init__(task, seed, optuna.samplers.RandomSampler(seed))


class TpeHyperband(Peer):
    sampler = "TPESampler"

    def __init__(self, task: Task, seed: int) -> None:
        super().__init__(task, seed)
        self._trials: dict[int, optuna.Trial] = {}
        self._study = optuna.create_study(
            study_name=f"replay-{seed}",  # the name decides the trials' brackets
            sampler=getattr(optuna.samplers, self.sampler)(seed=seed),
            pruner=optuna.pruners.HyperbandPruner(max_resource=task.epochs),
        )

    def suggest(self, number: int) -> dict[str, float]:
        trial = self._trials[number] = self._study.ask()
        return {name: trial.suggest_float(name, 0, 1) for name in self.task.parameters}

    def judge(self, number: int, epoch: int, loss: float, is_last: bool) -> bool:
        trial = self._trials[number]
        trial.report(loss, epoch)
        if is_last:
            self._study.tell(trial, loss)
        elif trial.should_prune():
            self._study.tell(trial, state=optuna.trial.TrialState.PRUNED)
        else:
            return True
        return False


class GpHyperband(TpeHyperband):
    sampler = "GPSampler"


class OneEpoch:
    """One epoch for random configs, then the top three in full (Egele et al., 2023).

    It must know its budget, so each budget is a run of its own.
    """

    TOP = 3

    def __init__(self, task: Task, seed: int, trainings: float) -> None:
        count = min(int(max(trainings - self.TOP, trainings / 4) * task.epochs), len(task.points))
        self._points = np.random.default_rng(seed).random((count, len(task.parameters)))
        self._epochs, self._queue = task.epochs, list(reversed(range(count)))
        self._first: dict[int, float] = {}

    def next(self) -> tuple[int, Sequence[float]] | None:
        return (number := self._queue.pop(), self._points[number]) if self._queue else None

    def report(self, number: int, epoch: int, loss: float, seconds: float) -> bool:
        if epoch == 1:
            self._first[number] = math.inf if math.isnan(loss) else loss
            if len(self._first) == len(self._points):
                self._queue = sorted(self._first, key=self._first.__getitem__)[: self.TOP][::-1]
        return 1 < epoch < self._epochs and not math.isnan(loss)
