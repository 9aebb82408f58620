"""Runs a planner on made-up curves, with no workers."""

import math
from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any

from rung.params import Params
from rung.planner.planner import Planner
from rung.spec.model import Spec
from rung.trial import Report, Score, State, Trial

Objective = Callable[[Params, int], float | Score | None]
"""From a config and an epoch: a loss, NaN to diverge, a whole score, or None for no metric."""

UNIT = {"min": 0.0, "max": 1.0}
PLANE = {"x": UNIT, "y": UNIT}


def make_spec(parameters: dict[str, Any] = PLANE, **settings: Any) -> Spec:
    metric = {"name": "loss", "goal": "minimize"}
    return Spec.model_validate(
        {"trainable": "net.py:Net", "metric": metric, "parameters": parameters} | settings
    )


def report(planner: Planner, trial: Trial, result: float | Score | None, **kwargs: bool) -> State:
    """One epoch, told to the planner as the driver tells it."""
    diverged = isinstance(result, float) and math.isnan(result)
    score = result if result is None or isinstance(result, Score) else Score(0, (result,))
    epoch, time = trial.epochs + 1, sum(len(other.curve) for other in planner.trials)
    is_last = epoch >= trial.params.get("epochs", planner._spec.epochs or 27)
    made = Report(epoch, time, {}, None if diverged else score)
    planner.report(trial, made, **{"can_pause": True, "is_last": is_last} | kwargs)
    if diverged:
        planner.end(trial, State.DIVERGED)
    return trial.state


def steps(
    planner: Planner, objective: Objective, workers: int = 1, can_pause: bool = True
) -> Iterator[list[Trial]]:
    """Trains all running trials one epoch at a time, and yields those that are still running."""
    running: list[Trial] = []
    while True:
        while len(running) < workers and (trial := planner.next()):
            running.append(trial)
        if not running:
            return
        for trial in running:
            result = objective(trial.params, len(trial.curve) + 1)
            report(planner, trial, result, can_pause=can_pause)
        running = [trial for trial in running if trial.state is State.RUNNING]
        yield running


def search(
    spec: Spec, objective: Objective, priors: list[Trial] | None = None, **cluster: Any
) -> Planner:
    planner = Planner(spec, priors=priors or ())
    for _ in steps(planner, objective, **cluster):
        pass
    planner.finish()
    return planner


def rebuilt(spec: Spec, planner: Planner, priors: list[Trial] | None = None) -> Planner:
    return Planner(spec, deepcopy(planner.trials), priors or ())


def bowl(params: Params, epoch: int) -> float:
    """Best at (0.8, 0.3), and better with every epoch."""
    return (params["x"] - 0.8) ** 2 + (params["y"] - 0.3) ** 2 + 1 / epoch


def slow_starter(params: Params, epoch: int) -> float:
    """The larger `x`, the slower it learns and the better it ends: at best, at about 0.07."""
    floor = 0.5 * (params["x"] - 0.85) ** 2 + 0.5 * (params["y"] - 0.3) ** 2 + 0.05
    return floor + (1 - floor) * math.exp(-epoch / (1 + 7 * params["x"]))


def winner(planner: Planner) -> Trial:
    return min((t for t in planner.trials if t.state.can_win and t.score), key=lambda t: t.score)
