"""Textbook ASHA: a fixed share of the trials passes each rung, ranked by their scores there."""

from collections.abc import Sequence

import numpy as np

from rung.planner.rungs import Rungs
from rung.planner.schedulers.standings import Standings
from rung.trial import State, Trial

_DROPPED_OUT = (State.DIVERGED, State.FAILED, State.TIMED_OUT)
_LOW_RUNGS = 3
"""A trial that has won at this many rungs need not wait for company at the next."""


class FixedAsha:
    def __init__(self, rungs: Rungs, reduction: int, objectives: int) -> None:
        self._rungs, self._reduction = rungs, reduction
        self._standings = [Standings(objectives) for _ in rungs.epochs]
        self._paused_at = np.empty(0, np.intp)  # By trial number; -1 if it is not paused.

    def update(self, trial: Trial) -> None:
        arrivals = self._rungs.arrivals(trial)
        for rung, arrival in zip(self._standings, arrivals, strict=False):
            rung.enter(trial.number, rung.worst if trial.state in _DROPPED_OUT else arrival.best)
        if trial.number >= len(self._paused_at):
            self._paused_at = np.pad(self._paused_at, (0, trial.number + 64), constant_values=-1)
        self._paused_at[trial.number] = len(arrivals) - 1 if trial.state is State.PAUSED else -1

    def promotions(self, left: int) -> Sequence[int]:
        """From the highest rung down."""
        found: list[int] = []
        for level, rung in reversed(list(enumerate(self._standings))):
            if quota := self._quota(level, left):
                numbers, beaten_by = rung.numbers, rung.beaten_by
                is_ahead = beaten_by <= np.partition(beaten_by, quota - 1)[quota - 1]
                ready = is_ahead & (self._paused_at[numbers] == level)
                found += numbers[ready][np.lexsort((numbers[ready], beaten_by[ready]))].tolist()
        return found

    def goes_on(self, trial: Trial, left: int, can_pause: bool) -> bool:
        level = len(self._rungs.arrivals(trial)) - 1
        rung = self._standings[level]
        if can_pause:
            return rung.place(trial.number) < self._quota(level, left)
        return rung.position(trial.number) <= max(len(rung) - 2, 0) / self._reduction

    def _quota(self, level: int, left: int) -> int:
        """A rung's leader always passes, but low down it waits for a rival while one may come."""
        entries = len(self._standings[level])
        rivals = 1 if left and level < _LOW_RUNGS else 0
        return max(entries // self._reduction, int(entries > rivals))
