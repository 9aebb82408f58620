"""A cluster of workers that look their epochs up in a table."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from .tasks import Array, Task

READINGS = 960
"""Regret is read off at this many even steps of the budget."""


@dataclass(frozen=True)
class Setting:
    workers: int = 4
    trainings: int = 16
    """The budget, in full trainings of an average config."""
    in_seconds: bool = False
    """Whether an epoch costs what the table says. Otherwise all cost the same."""

    @property
    def budgets(self) -> Array:
        return np.arange(1, READINGS + 1) * self.trainings / READINGS

    def __str__(self) -> str:
        return f"{self.workers}-{self.trainings}-{'seconds' if self.in_seconds else 'epochs'}"


class Table:
    """One replay's use of a task. A new trial trains the nearest row that no other has taken."""

    def __init__(self, task: Task, setting: Setting) -> None:
        self._task, self._setting = task, setting
        seconds = task.seconds if setting.in_seconds else None
        self._costs = np.ones(len(task.points)) if seconds is None else seconds / seconds.mean()
        self._is_free = np.ones(len(task.points), bool)
        self._rows: dict[int, int] = {}
        self._spent, self._losses = [0.0], [np.nan]

    def take(self, number: int, point: Sequence[float]) -> bool:
        """Gives the trial a row, unless it has one. False if none is left."""
        if number not in self._rows and self._is_free.any():
            distances = ((self._task.points - point) ** 2).sum(axis=1)
            self._rows[number] = row = int(np.where(self._is_free, distances, np.inf).argmin())
            self._is_free[row] = False
        return number in self._rows

    def cost(self, number: int) -> float:
        """Of one of the trial's epochs, where the average config's is 1."""
        return float(self._costs[self._rows[number]])

    def train(self, number: int, epoch: int) -> float:
        """Pays for an epoch, and returns its loss."""
        self._spent.append(self._spent[-1] + self.cost(number))
        self._losses.append(float(self._task.losses[self._rows[number], epoch - 1]))
        return self._losses[-1]

    @property
    def is_spent(self) -> bool:
        return self._spent[-1] >= self._setting.trainings * self._task.epochs

    def regrets(self) -> Array:
        """At each of the setting's budgets."""
        task = self._task
        best = np.minimum.accumulate(np.nan_to_num(self._losses, nan=np.nanmax(task.losses)))
        paid = np.searchsorted(self._spent, self._setting.budgets * task.epochs + 1e-9) - 1
        return task.regret(best[paid])


class Tuner(Protocol):
    def next(self) -> tuple[int, Sequence[float]] | None:
        """The number and the point of a trial, new or paused, for a free worker."""

    def report(self, number: int, epoch: int, loss: float, seconds: float) -> bool:
        """Whether the trial keeps its worker. A loss of NaN is divergence, and its last."""


def replay(task: Task, tuner: Tuner, setting: Setting) -> Array:
    """The regret at each budget. Pausing and deciding take no time."""
    table, now = Table(task, setting), 0.0
    epochs: dict[int, int] = {}
    idle = list(reversed(range(setting.workers)))
    busy: list[tuple[float, int, int]] = []  # When the epoch ends, the worker and the trial.
    while not table.is_spent:
        while idle and (work := tuner.next()) and table.take(*work):
            heapq.heappush(busy, (now + table.cost(work[0]), idle.pop(), work[0]))
        if not busy:
            break
        now, worker, number = heapq.heappop(busy)
        epoch = epochs[number] = epochs.get(number, 0) + 1
        if tuner.report(number, epoch, table.train(number, epoch), table.cost(number)):
            heapq.heappush(busy, (now + table.cost(number), worker, number))
        else:
            idle.append(worker)
    return table.regrets()
