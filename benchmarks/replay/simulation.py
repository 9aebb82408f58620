"""A cluster of workers that look their epochs up in a table."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from .tasks import Array, Task

WORKERS = 4


class Tuner(Protocol):
    def next(self) -> tuple[int, Sequence[float]] | None:
        """The number and the point of a trial, new or paused, for a free worker."""

    def report(self, number: int, epoch: int, loss: float) -> bool:
        """Whether the trial keeps its worker. A loss of NaN is divergence, and its last."""


def replay(task: Task, tuner: Tuner, epochs: int) -> Array:
    """The regret after each epoch trained, until `epochs` are spent or the tuner is done.

    All epochs take the same time, and pausing takes none. A new trial trains the nearest row of
    the table that no other has taken.
    """
    free = np.ones(len(task.points), bool)
    curves: dict[int, list[float]] = {}
    progress: dict[int, int] = {}
    workers: list[int | None] = [None] * WORKERS
    seen: list[float] = []

    def take_work() -> int | None:
        if (work := tuner.next()) is None:
            return None
        number, point = work
        if number not in curves:
            if not free.any():
                return None
            distances = ((task.points - point) ** 2).sum(axis=1)
            row = np.where(free, distances, np.inf).argmin()
            free[row] = False
            curves[number], progress[number] = task.losses[row].tolist(), 0
        return number

    while len(seen) < epochs:
        workers = [take_work() if number is None else number for number in workers]
        if all(number is None for number in workers):
            break
        for worker, number in enumerate(workers):
            if number is None:
                continue
            seen.append(curves[number][progress[number]])
            progress[number] += 1
            if not tuner.report(number, progress[number], seen[-1]):
                workers[worker] = take_work()
    best = np.minimum.accumulate(np.nan_to_num(seen[:epochs], nan=np.nanmax(task.losses)))
    return task.regret(best)
