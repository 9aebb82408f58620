"""Ranking scores against each other, with constraints and any number of objectives."""

import math

import numpy as np
from numpy.typing import NDArray

from rung.trial import Score


class Standings:
    """For each entered trial, how many of the others beat it.

    A smaller violation beats a larger. At equal violation a trial beats those that it dominates,
    and later trials with the very same score. The order of entering does not matter.
    """

    def __init__(self, objectives: int) -> None:
        self.worst = Score(math.inf, (math.inf,) * objectives)
        """The score of a trial that has dropped out."""
        self._scores: dict[int, Score] = {}
        self._slots: dict[int, int] = {}
        self._table = np.empty((3 + objectives, 64))  # beaten by, number, violation, losses

    def __len__(self) -> int:
        return len(self._scores)

    def __contains__(self, number: int) -> bool:
        return number in self._scores

    @property
    def numbers(self) -> NDArray[np.intp]:
        return self._table[1, : len(self)].astype(np.intp)

    @property
    def beaten_by(self) -> NDArray[np.float64]:
        """In the order of `numbers`. With one objective this is the rank, from 0."""
        return self._table[0, : len(self)]

    def scores(self, numbers: list[int]) -> NDArray[np.float64]:
        """A row of these trials' violations, and one of their losses for each objective."""
        return self._table[2:, [self._slots[number] for number in numbers]]

    def place(self, number: int) -> int:
        """How many trials rank ahead of this one. The whole Pareto front has place 0."""
        return int(np.count_nonzero(self.beaten_by < self.beaten_by[self._slots[number]]))

    def position(self, number: int) -> float:
        """Its place among the others, as a fraction between the places of its two neighbours.

        The fraction follows the losses if they alone tell the three apart, and is otherwise a half.
        """
        place = self.place(number)
        ahead, behind = (self.numbers[self.beaten_by == place + side] for side in (-1, 1))
        if len(self.worst.losses) == 1 and len(ahead) and len(behind):
            violations, losses = self.scores([ahead[0], number, behind[0]]).tolist()
            if violations[0] == violations[2] and losses[0] < losses[1] < losses[2]:
                return place - (losses[2] - losses[1]) / (losses[2] - losses[0])
        return place - 0.5

    def enter(self, number: int, score: Score | None) -> None:
        """Add a trial or change its score. None takes it out."""
        if self._scores.get(number) == score:
            return
        if number in self:
            self._remove(number)
        if score is None:
            return
        slot = len(self)
        if slot == self._table.shape[1]:
            self._table = np.hstack([self._table, np.empty_like(self._table)])
        better, worse = self._compare(number, score)
        self._table[0, :slot] += worse
        self._table[:, slot] = (int(better.sum()), number, score.violation, *score.losses)
        self._scores[number], self._slots[number] = score, slot

    def _remove(self, number: int) -> None:
        last, slot = len(self) - 1, self._slots[number]
        self._table[:, slot] = self._table[:, last]
        self._slots[int(self._table[1, slot])] = slot
        del self._slots[number]
        self._table[0, :last] -= self._compare(number, self._scores.pop(number))[1]

    def _compare(self, number: int, score: Score) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Which entries beat this score, and which it beats."""
        _, numbers, violations, *losses = self._table[:, : len(self)]
        no_worse = no_better = violations == score.violation
        for theirs, loss in zip(losses, score.losses, strict=True):
            no_worse, no_better = no_worse & (theirs <= loss), no_better & (theirs >= loss)
        earlier = numbers < number
        better = (violations < score.violation) | (no_worse & (earlier | ~no_better))
        worse = (violations > score.violation) | (no_better & ~(earlier & no_worse))
        return better, worse
