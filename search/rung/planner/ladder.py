"""ASHA's rung table: who has reached which rung, and who may climb on."""

import math

import numpy as np
from numpy.typing import NDArray

from rung.planner.standings import Standings
from rung.trial import Score, State, Trial

DROPPED_OUT = (State.DIVERGED, State.FAILED, State.TIMED_OUT)
LOW_RUNGS = 3
"""A trial that has won at this many rungs need not wait for company at the next."""
PACE = 1.5
"""A curve is given credit for improving this many times as fast as it lately has."""


class Ladder:
    """A function of the trials' curves and states alone, kept current by `update`."""

    def __init__(self, epochs: list[int], reduction: int, objectives: int) -> None:
        self.epochs = epochs
        self._reduction = reduction
        self._rungs = [Standings(objectives) for _ in epochs]
        # All by trial number. A trial that is not paused is paused at -1.
        self._paused_at = np.empty(0, np.intp)
        self._losses = np.empty(0)
        self._outlooks = np.empty((0, len(epochs)))
        self._ready: dict[tuple[int, bool], NDArray[np.intp]] = {}

    def update(self, trial: Trial, length: int) -> None:
        """The trial is new or has changed. `length` is the most epochs that it trains."""
        if not self.epochs:
            return
        number, arrivals, is_out = trial.number, self.arrivals(trial), trial.state in DROPPED_OUT
        if number >= len(self._losses):
            room = (0, number + 64)
            self._paused_at = np.pad(self._paused_at, room, constant_values=-1)
            self._losses = np.pad(self._losses, room, constant_values=math.inf)
            self._outlooks = np.pad(self._outlooks, (room, (0, 0)), constant_values=-math.inf)
        for level, (rung, epoch) in enumerate(zip(self._rungs, arrivals, strict=False)):
            best = trial.best(epoch)
            rung.enter(number, best and (rung.worst if is_out else best[0]))
            self._outlooks[number, level] = _outlook(trial, epoch, length)
        self._paused_at[number] = len(arrivals) - 1 if trial.state is State.PAUSED else -1
        self._losses[number] = _loss(None if is_out else trial.best())
        self._ready.clear()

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
        is_ahead = self._rungs[level].place(number) < self._quota(level, closing)
        return is_ahead and bool(closing or self._can_catch_up(number, level))

    def next_promotion(self, closing: bool) -> int | None:
        """The best trial that may climb on from the highest rung that has one."""
        for level in reversed(range(len(self._rungs))):
            if len(ready := self._promotable(level, closing)):
                return int(ready[0])
        return None

    def promotions(self, closing: bool) -> int:
        """How many paused trials may climb on."""
        return sum(len(self._promotable(level, closing)) for level in range(len(self._rungs)))

    def survives(self, number: int, level: int) -> bool:
        """Stop mode: whether it is within the top quantile of the others at this rung."""
        rung = self._rungs[level]
        return rung.position(number) <= max(len(rung) - 2, 0) / self._reduction

    def _promotable(self, level: int, closing: bool) -> NDArray[np.intp]:
        """The trials that are paused at this rung and deserve promotion, the best first."""
        if (level, closing) not in self._ready:
            rung, quota = self._rungs[level], self._quota(level, closing)
            ready = np.empty(0, np.intp)
            if quota:
                numbers, beaten_by = rung.numbers, rung.beaten_by
                slots = np.flatnonzero(beaten_by <= np.partition(beaten_by, quota - 1)[quota - 1])
                slots = slots[self._paused_at[numbers[slots]] == level]
                if not closing and len(slots):
                    slots = slots[self._can_catch_up(numbers[slots], level)]
                ready = numbers[slots][np.lexsort((numbers[slots], beaten_by[slots]))]
            self._ready[level, closing] = ready
        return self._ready[level, closing]

    def _can_catch_up(self, numbers: int | NDArray[np.intp], level: int) -> NDArray[np.bool_]:
        """Whether the outlook is as good as the leader's loss, or as the leader's outlook was.

        The latter matters where curves gain late, as they do when the learning rate decays.
        """
        leader, outlooks = self._losses.argmin(), self._outlooks[:, level]
        return outlooks[numbers] <= max(self._losses[leader], outlooks[leader])

    def _quota(self, level: int, closing: bool) -> int:
        """A rung's leader always passes, but low down it waits for a rival while one may come."""
        entries = len(self._rungs[level])
        rivals = 0 if closing or level >= LOW_RUNGS else 1
        return max(entries // self._reduction, int(entries > rivals))


def _loss(best: tuple[Score, int] | None) -> float:
    """The loss to compare with the leader's, if one number says it all."""
    if best is None or best[0].violation or len(best[0].losses) > 1:
        return math.inf
    return best[0].losses[0]


def _outlook(trial: Trial, epochs: int, length: int) -> float:
    """A hopeful guess at its final loss, from its gain in the latter half of these epochs.

    Curves tend to gain as much or less with each doubling of the epochs. Where there is too
    little to go by, anything is possible.
    """
    if epochs < 3 or math.inf in (losses := [_loss(trial.best(e)) for e in (epochs // 2, epochs)]):
        return -math.inf
    earlier, now = losses
    return now - PACE * (earlier - now) * math.log(length / epochs, epochs / (epochs // 2))
