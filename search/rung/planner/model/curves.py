"""The trials as arrays: a row for each config, and a column for each rung and for the end."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rung.planner.model.cube import Array, Cube
from rung.planner.rungs import Arrival, Rungs
from rung.spec.model import Spec
from rung.trial import Score, State, Trial, mean_score

_ROW = np.dtype(
    [
        ("level", int),  # How many columns it has filled.
        ("is_paused", bool),
        ("is_running", bool),
        ("has_failed", bool),
        ("violation", float),
        ("seconds", float),  # For one epoch.
    ]
)


class Curves:
    """The configs of an earlier search come first. It is a function of the trials alone."""

    def __init__(self, spec: Spec, cube: Cube, rungs: Rungs, priors: Sequence[Trial]) -> None:
        self.cube, self.rungs, self._repeats = cube, rungs, spec.repeats
        self.epochs = np.array([*rungs.epochs, rungs.length], float)
        self.priors = len(priors)
        self.version = 0
        """Changes whenever a result does."""
        self._seeds: list[dict[int, Trial]] = []
        self._points = np.empty((0, len(cube.names)))
        self._losses = np.empty((0, len(self.epochs), len(spec.metric)))
        self._times = np.empty((0, len(self.epochs)))
        self._rows = np.empty(0, _ROW)
        for row, trial in enumerate(priors):
            self._set(row, trial)
        self._times[: self.priors] -= self._times[: self.priors]  # They count as the earliest.

    def __len__(self) -> int:
        return len(self._seeds)

    @property
    def points(self) -> Array:
        return self._points[: len(self)]

    @property
    def losses(self) -> Array:
        """By row, column and objective: the best so far. NaN if not reached, inf if diverged."""
        return self._losses[: len(self)]

    @property
    def times(self) -> Array:
        """When each of `losses` became known."""
        return self._times[: len(self)]

    @property
    def rows(self) -> NDArray[Any]:
        """The fields of `_ROW`."""
        return self._rows[: len(self)]

    def row_of(self, trial: Trial) -> int:
        return self.priors + trial.number // self._repeats

    def update(self, trial: Trial) -> None:
        """The trial is new, has reached a rung, or has changed its state."""
        self._set(self.row_of(trial), trial)

    def move(self, trial: Trial) -> None:
        """The trial's parameters have changed."""
        self._points[self.row_of(trial)] = self.cube.point(trial.params)
        self.version += bool(trial.score)

    def _set(self, row: int, trial: Trial) -> None:
        if row == len(self):
            self._append(trial)
        self._seeds[row][trial.number] = trial
        before = self._result(row)
        arrivals = self.rungs.arrivals(trial)
        columns = dict(enumerate(arrivals))
        if ending := self._ending(list(self._seeds[row].values()), trial):
            columns[len(self.rungs.epochs) if trial.state.can_win else len(arrivals)] = ending
        self._losses[row], self._times[row] = np.nan, np.nan
        for column, arrival in columns.items():
            self._losses[row, column], self._times[row, column] = arrival.best.losses, arrival.time
        latest = columns[max(columns)] if columns else None
        self._rows[row] = (
            max(columns, default=-1) + 1,
            trial.state is State.PAUSED,
            trial.state in (State.RUNNING, State.CANCELLED),
            not trial.state.can_win or (trial.state is State.TIMED_OUT and not trial.score),
            latest.best.violation if latest else 0,
            trial.seconds / trial.epochs if trial.epochs else np.nan,
        )
        self.version += before != self._result(row)

    def _result(self, row: int) -> tuple[bytes, bool]:
        return self._losses[row].tobytes(), bool(self._rows[row]["has_failed"])

    def _ending(self, seeds: list[Trial], trial: Trial) -> Arrival | None:
        """The final score of a config. An error says nothing of that, but divergence does."""
        time = max((seed.curve[-1].time for seed in seeds if seed.curve), default=0)
        if any(seed.state is State.DIVERGED for seed in seeds):
            return Arrival(trial.epochs, time, Score(0, (np.inf,) * self._losses.shape[2]))
        ended = (State.COMPLETED, State.TIMED_OUT)
        is_over = (seed.state in ended or seed.epochs >= self.rungs.length for seed in seeds)
        scores = [
            seed.score
            for seed, over in zip(seeds, is_over, strict=True)
            if over and seed.score and seed.state.can_win
        ]
        return Arrival(trial.epochs, time, mean_score(scores)) if scores else None

    def _append(self, trial: Trial) -> None:
        row = len(self)
        if row == len(self._rows):
            for name in ("_points", "_losses", "_times", "_rows"):
                old = getattr(self, name)
                setattr(self, name, np.resize(old, (2 * row + 32, *old.shape[1:])))
        self._seeds.append({})
        self._points[row] = self.cube.point(trial.params)
        self._losses[row], self._rows[row] = np.nan, (0, False, False, False, 0, np.nan)
