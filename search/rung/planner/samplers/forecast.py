"""The `bayes` method's own sampler: the config that the model of the curves most wants tried."""

from collections.abc import Callable

import numpy as np

from rung.params import Params
from rung.planner.distributions import Distributions
from rung.planner.model.cube import Array
from rung.planner.model.prospects import Prospects
from rung.planner.samplers.planned import PlannedSampler
from rung.spec.space import Point

OPENING = 12
"""How many configs are spread over the space before the model takes over."""
OPENING_WIDTH = 0.68
"""The middle share of each range that they keep to."""
OPENING_OF_RESULTS = 6
WIDTH_OF_RESULTS = 0.9
"""These stand for the two above where there are only final results."""


class ForecastSampler(PlannedSampler):
    """Learns from `prospects`, which holds the curves of the study's trials as arrays."""

    def __init__(
        self,
        prospects: Prospects,
        distributions: Distributions,
        is_new: Callable[[Params], bool],
        seed: int,
    ) -> None:
        super().__init__(distributions)
        self._prospects, self._is_new, self._seed = prospects, is_new, seed

    def plan(self) -> Point:
        curves = self._prospects.curves
        cube, index = curves.cube, len(curves) - curves.priors
        has_curves = len(curves.epochs) > 1
        size, width = (
            (OPENING, OPENING_WIDTH) if has_curves else (OPENING_OF_RESULTS, WIDTH_OF_RESULTS)
        )
        if len(curves) >= size and (forecast := self._prospects.forecast()):
            points = self._prospects.candidates(forecast).points
        else:  # More workers than that start with further, wider spreads.
            lap, place = divmod(index, size)
            points = self._spread(size, min(width + 0.1 * lap, 1), lap)[[place]]
        points = np.vstack([self._earlier_winner(), points])
        new = (point for point in points if self._is_new(cube.config(point)))
        return cube.coordinates(next(new, points[-1]))

    def _earlier_winner(self) -> Array:
        """No row or one: the best config of the search to learn from, if the space holds it."""
        curves = self._prospects.curves
        points, ends = curves.points[: curves.priors], curves.losses[: curves.priors, -1, 0]
        is_fit = np.isfinite(ends) & (curves.rows["violation"][: curves.priors] == 0)
        is_fit &= ~((points < 0) | (points > 1)).any(axis=1)
        return np.nan_to_num(points[is_fit][ends[is_fit].argsort()[:1]], nan=0.5)

    def _spread(self, size: int, width: float, lap: int) -> Array:
        """A Latin hypercube."""
        cube, random = self._prospects.curves.cube, np.random.default_rng([self._seed, 0, lap])
        order, jitter = random.random((2, size, len(cube.names)))
        points = (order.argsort(axis=0) + jitter) / size
        return 0.5 + (points - 0.5) * np.where(cube.is_ordered, width, 1)
