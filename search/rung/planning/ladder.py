"""ASHA's rung table: who has reached which rung, and who may climb on."""

from collections.abc import Iterator

import numpy as np

from rung.planning.standings import Standings
from rung.trial import State, Trial

DROPPED_OUT = (State.DIVERGED, State.FAILED, State.TIMED_OUT)


class Ladder:
    """A function of the trials' curves and states alone, kept current by `update`."""

    def __init__(self, epochs: list[int], reduction: int, objectives: int) -> None:
        self.epochs = epochs
        self._reduction = reduction
        self.rungs = [Standings(objectives) for _ in epochs]
        self._paused: list[set[int]] = [set() for _ in epochs]

    def update(self, trial: Trial) -> None:
        arrivals = self.arrivals(trial)
        for level, rung in enumerate(self.rungs):
            self._paused[level].discard(trial.number)
            best = trial.best(arrivals[level]) if level < len(arrivals) else None
            rung.enter(
                trial.number, best and (rung.worst if trial.state in DROPPED_OUT else best[0])
            )
        if arrivals and trial.state is State.PAUSED:
            self._paused[len(arrivals) - 1].add(trial.number)

    def arrivals(self, trial: Trial) -> list[int]:
        """The epoch at which the trial reached each rung so far.

        One whose metric is not there from the first epoch reaches a rung at its next score.
        """
        curve = trial.curve
        reached = [epoch for epoch in self.epochs if epoch <= len(curve)]
        if not curve or curve[0] is not None:
            return reached
        scored = [epoch for epoch, score in enumerate(curve, 1) if score is not None]
        later = ([epoch for epoch in scored if epoch >= rung] for rung in reached)
        return [epochs[0] for epochs in later if epochs]

    def deserves_promotion(self, number: int, level: int, closing: bool) -> bool:
        return self.rungs[level].place(number) < self._quota(level, closing)

    def promotions(self, closing: bool) -> Iterator[int]:
        """The paused trials that may climb on: highest rung first, and there the best first."""
        for level, rung in reversed(list(enumerate(self.rungs))):
            if not self._paused[level] or not (quota := self._quota(level, closing)):
                continue
            beaten_by = rung.beaten_by
            leading = beaten_by <= np.partition(beaten_by, quota - 1)[quota - 1]
            ready = self._paused[level].intersection(rung.numbers[leading].tolist())
            yield from sorted(ready, key=lambda number: (rung.place(number), number))

    def survives(self, number: int, level: int) -> bool:
        """Stop mode: whether it is within the top quantile of the others at this rung."""
        rung = self.rungs[level]
        place, cutoff = rung.place(number), max(len(rung) - 2, 0) / self._reduction
        return place <= cutoff + 0.5

    def _quota(self, level: int, closing: bool) -> int:
        return max(len(self.rungs[level]) // self._reduction, int(closing))
