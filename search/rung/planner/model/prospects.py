"""One view of the curves, from which both new configs and paused trials are judged."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rung.planner.model.cube import Array
from rung.planner.model.curves import Curves
from rung.planner.model.forecast import Forecast, Forecaster
from rung.planner.model.gaussian_process import BLAS
from rung.planner.model.hazards import BARRIER, Viability, log_costs

CANDIDATES = 64
"""A proposal is the best of this many random configs and as many near the leaders."""
LEADERS = 5
"""How many of the most promising configs have their surroundings searched."""
MOST_PENDING = 32
"""New configs keep their distance from this many of those that have no score yet."""
EDGE_PENALTY = 7.0
"""Doubt is greatest in the corners of a space, but people put the good values inside it."""
EDGE_HALVED_AT = 50
"""The number of trials after which the penalty is half as large."""
EDGE_OF_RESULTS = 1.0
"""Stands for EDGE_PENALTY where there are only final results."""
REFINEMENTS = (0.1, 0.03, 0.01, 0.003)
"""Final results are precise enough to be worth these further, ever smaller steps."""
PLATEAU = 0.04
"""Equal final results show flat ground, so new configs keep this far from those that gave them."""
OPTIMISM = 1.5
"""With several objectives, each forecast is taken as this many standard deviations better."""
VIOLATION_PENALTY = 3.0
"""What a trial loses of its index while it misses a constraint by more than another does."""


class Candidates(NamedTuple):
    points: Array
    """The best first."""
    best: float
    typical: float
    """The index of the best, and of a random config."""


class Prospects:
    """An index is the log of what an epoch spent on a trial is worth. Higher is better."""

    def __init__(self, curves: Curves, seed: int) -> None:
        self.curves, self._seed = curves, seed
        self._forecasters = [Forecaster(curves, i) for i in range(curves.losses.shape[2])]
        self._viability = Viability(curves)
        self._candidates: tuple[object, Candidates] | None = None

    def forecast(self) -> Forecast | None:
        """Of the first objective. None until there are two observations."""
        return self._forecasters[0].forecast()

    def of_trials(self, forecast: Forecast) -> Array:
        """The index of each of `forecast.rows`."""
        curves, rows = self.curves, self.curves.rows[forecast.rows]
        levels = np.minimum(rows["level"], len(curves.epochs) - 1)
        index = forecast.index(*forecast.of_trials, levels)
        index -= VIOLATION_PENALTY * (rows["violation"] > rows["violation"].min())
        return index - log_costs(curves, curves.points[forecast.rows])

    def candidates(self, forecast: Forecast) -> Candidates:
        """Configs to start. They depend only on the seed and on the trials so far."""
        curves = self.curves
        if self._candidates is None or self._candidates[0] != (curves.version, len(curves)):
            self._candidates = (curves.version, len(curves)), self._search(forecast)
        return self._candidates[1]

    @BLAS.wrap(limits=1)
    def _search(self, forecast: Forecast) -> Candidates:
        curves = self.curves
        random = np.random.default_rng([self._seed, len(curves) - curves.priors])
        judge, has_curves = self._judge(forecast, random), len(curves.epochs) > 1
        leaders = np.concatenate([f.leaders[:LEADERS] for f in self._forecasts()])
        anywhere = random.random((CANDIDATES * (1 if has_curves else 4), curves.points.shape[1]))
        sizes = np.geomspace(0.03, 0.3, CANDIDATES)[:, None]
        points = np.vstack([anywhere, self._near(curves.points[leaders], sizes, random)])
        indices = judge(points)
        typical = float(np.quantile(indices[: len(anywhere)], 0.75))
        for size in () if has_curves else REFINEMENTS:
            starts = points[np.argsort(-indices)[:LEADERS]]
            more = self._near(starts, np.full((CANDIDATES, 1), size), random)
            points, indices = np.vstack([points, more]), np.append(indices, judge(more))
        return Candidates(points[np.argsort(-indices, kind="stable")], indices.max(), typical)

    def _forecasts(self) -> list[Forecast]:
        return [forecast for f in self._forecasters if (forecast := f.forecast())]

    def _judge(self, forecast: Forecast, random: np.random.Generator) -> Callable[[Array], Array]:
        """With several objectives, each judge weighs them anew, to cover the Pareto front."""
        curves, cube, forecasts = self.curves, self.curves.cube, self._forecasts()
        is_pending = curves.rows["is_running"] & (curves.rows["level"] == 0)
        pending = curves.points[is_pending][-MOST_PENDING:]
        edge = EDGE_PENALTY if len(curves.epochs) > 1 else EDGE_OF_RESULTS
        edge /= (1 + len(curves) / EDGE_HALVED_AT) * len(cube.names)
        flat = self._tied()
        weights = random.dirichlet(np.full(len(forecasts), 0.5))[:, None]

        def judge(points: Array) -> Array:
            penalty, points = edge * ((points - 0.5) ** 2 @ cube.is_ordered), cube.snapped(points)
            outlooks = [f.of_configs(points, pending) for f in forecasts]
            if len(forecasts) > 1:
                units = np.array([[f.unit] for f in forecasts])
                gaps = np.array([-lead - OPTIMISM * doubt for lead, doubt in outlooks])
                gaps *= weights / units
                index = -(gaps.max(axis=0) + 0.05 * gaps.sum(axis=0)) / weights.max() - penalty
            else:
                lead, doubt = outlooks[0]
                index = forecast.index(
                    lead - forecast.unit * penalty, doubt, np.zeros(len(lead), int)
                )
            if len(flat):
                gaps = np.nan_to_num(points, nan=-1)[:, None] - np.nan_to_num(flat, nan=-1)
                index -= BARRIER * (np.abs(gaps).max(axis=2) < PLATEAU).any(axis=1)
            return index + self._viability.log_chance(points) - log_costs(curves, points)

        return judge

    def _tied(self) -> Array:
        """The latest configs whose only result is exactly another's."""
        curves = self.curves
        if len(curves.epochs) > 1:
            return curves.points[:0]
        losses, points = curves.losses[curves.priors :, -1], curves.points[curves.priors :]
        _, kinds, counts = np.unique(losses, return_inverse=True, return_counts=True, axis=0)
        return points[(counts[kinds] > 1) & np.isfinite(losses).all(axis=1)][-MOST_PENDING:]

    def _near(self, starts: Array, sizes: Array, random: np.random.Generator) -> Array:
        """A step of each size from one of the starts, with some parameters drawn again."""
        starts = starts[random.integers(len(starts), size=len(sizes))]
        steps = sizes * random.standard_normal(starts.shape) * self.curves.cube.is_ordered
        is_drawn = np.isnan(starts) | (random.random(starts.shape) < 2 * sizes)
        return np.where(is_drawn, random.random(starts.shape), (starts + steps).clip(0, 1))
