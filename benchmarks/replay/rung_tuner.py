"""Rung's production planner, as the simulation sees it."""

import math
from collections.abc import Sequence
from typing import Any

from rung.planner.planner import Planner
from rung.spec.model import Spec
from rung.trial import Report, Score, State

from .tasks import Task


class Rung:
    """With its defaults, but for `settings`. The budget is the whole table unless they set one."""

    def __init__(self, task: Task, seed: int, can_pause: bool = True, **settings: Any) -> None:
        self._names, self._can_pause = task.parameters, can_pause
        self._epochs, self._time = task.epochs, 0
        spec = {
            "trainable": "replay:Table",
            "metric": {"name": "loss", "goal": "minimize"},
            "parameters": {name: {"min": 0.0, "max": 1.0} for name in task.parameters},
            "trials": len(task.points),
            "epochs": task.epochs,
            "seed": seed,
        }
        self._planner = Planner(Spec.model_validate(spec | settings))

    def next(self) -> tuple[int, Sequence[float]] | None:
        if (trial := self._planner.next()) is None:
            return None
        return trial.number, [trial.params[name] for name in self._names]

    def report(self, number: int, epoch: int, loss: float, seconds: float) -> bool:
        trial, self._time = self._planner.trials[number], self._time + 1
        trial.seconds += seconds
        score = None if math.isnan(loss) else Score(0, (loss,))
        report, is_last = Report(epoch, self._time, {}, score), epoch == self._epochs
        self._planner.report(trial, report, is_last=is_last, can_pause=self._can_pause)
        if score is None:
            self._planner.end(trial, State.DIVERGED)
        return trial.state is State.RUNNING
