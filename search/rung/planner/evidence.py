"""What the trials so far say about the space, in the form that a model can learn from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rung.planner.cube import Array, Cube
from rung.planner.standings import Standings
from rung.spec.model import Spec
from rung.trial import Score, State, Trial

MOST_OBSERVED = 96
MOST_PENDING = 32


@dataclass(frozen=True)
class Observations:
    points: Array
    targets: Array
    """For each objective, the config's rank on a log scale, standardised. Lower is better."""
    is_prior: Array


class Evidence:
    """One result for each config: those of the priors first, then this search's.

    A result is the best score so far, however far the trial got. Trials that were promoted have
    trained longer and mostly score better, so ranks reflect the rungs that configs reached.
    """

    def __init__(self, spec: Spec, cube: Cube, priors: Sequence[Trial]) -> None:
        self._cube, self._repeats = cube, spec.repeats
        self._least_epochs = spec.early_stopping.grace if spec.early_stopping else np.inf
        self._standings = Standings(len(spec.metric))
        self._configs = [{0: trial} for trial in priors if self._result_of(trial)]
        self._priors = len(self._configs)
        self._points: list[Array] = []
        self._changed = set(range(self._priors))
        self._pending: set[int] = set()

    def __len__(self) -> int:
        """How many configs have a result."""
        self._catch_up()
        return len(self._standings)

    def update(self, trial: Trial) -> None:
        index = self._priors + trial.number // self._repeats
        if index == len(self._configs):
            self._configs.append({})
        self._configs[index][trial.number] = trial
        self._changed.add(index)

    def observations(self, first: int | None = None) -> Observations:
        """Of all configs with a result, or the `first` few of them.

        Where they are many, the leaders and an even spread of the rest stand for them.
        """
        self._catch_up()
        indices = self._standings.numbers
        order = indices.argsort(kind="stable")[:first]
        indices, beaten_by = indices[order], self._standings.beaten_by[order]
        if len(indices) > MOST_OBSERVED:
            half, chosen = MOST_OBSERVED // 2, np.zeros(len(indices), bool)
            chosen[np.argpartition(beaten_by * len(self._configs) - indices, half)[:half]] = True
            rest = np.flatnonzero(~chosen)
            chosen[rest[np.linspace(0, len(rest) - 1, half).astype(int)]] = True
            indices = indices[chosen]
        violations, *losses = self._standings.scores(indices.tolist())
        targets = np.column_stack([_log_ranks(violations, column) for column in losses])
        return Observations(
            self._points_at(indices.tolist()), targets, 1.0 * (indices < self._priors)
        )

    def pending(self) -> Array:
        """The latest points that have no result yet."""
        self._catch_up()
        return self._points_at(sorted(self._pending)[-MOST_PENDING:])

    def _points_at(self, indices: list[int]) -> Array:
        return np.array([self._points[i] for i in indices]).reshape(-1, len(self._cube.names))

    def _catch_up(self) -> None:
        for trials in self._configs[len(self._points) :]:
            self._points.append(self._cube.point(next(iter(trials.values())).params))
        for index in self._changed:
            results = [r for t in self._configs[index].values() if (r := self._result_of(t))]
            self._standings.enter(index, _mean(results) if results else None)
            (self._pending.discard if results else self._pending.add)(index)
        self._changed.clear()

    def _result_of(self, trial: Trial) -> Score | None:
        """None while it is too early to compare the trial with the others."""
        best = trial.best() if trial.state.can_win else None
        if not trial.state.can_resume:
            return best[0] if best else self._standings.worst
        is_comparable = trial.state is State.PAUSED or len(trial.curve) >= self._least_epochs
        return best[0] if best and is_comparable else None


def _mean(scores: list[Score]) -> Score:
    if len(scores) == 1:
        return scores[0]
    columns = zip(*((score.violation, *score.losses) for score in scores), strict=True)
    violation, *losses = (sum(value / len(scores) for value in column) for column in columns)
    return Score(violation, tuple(losses))


def _log_ranks(violations: Array, losses: Array) -> Array:
    """By violation and then loss. The logarithm spreads the leaders out and bunches the rest."""
    keys = _ranks(violations) * 2 * len(losses) + _ranks(losses)
    scores = np.log(_ranks(keys) / (2 * len(losses)) + 0.02)
    scores -= scores.mean()
    return scores / (scores.std() + 1e-9)


def _ranks(values: NDArray[Any]) -> NDArray[np.intp]:
    """Twice the mean rank of each value, from 1 to 2n - 1."""
    ordered = np.sort(values)
    return ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")
