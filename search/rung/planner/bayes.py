"""The `bayes` method: a Gaussian process on the ranks of all trials so far, finished or not."""

from collections.abc import Callable
from typing import Any

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution, FloatDistribution
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial
from threadpoolctl import ThreadpoolController

from rung.planner.cube import Array, Cube
from rung.planner.evidence import Evidence
from rung.planner.gaussian_process import Kernel, squared_distances

OPENING = 8
"""How many configs are spread over the space before the model takes over."""
OPENING_WIDTH = 0.7
"""The middle share of each range that they keep to."""
OPTIMISM = 2.0
"""A candidate is judged by its mean less this many standard deviations."""
EDGE_PENALTY = 2.0
"""Doubt is greatest in the corners of a space, but people put the good values inside it."""
EDGE_HALVED_AT = 30
"""The penalty fades as results come in: it is half at this many."""
ELBOW_ROOM = 0.05
"""Candidates this near to a config that has no result yet are held back."""
RANDOM_CANDIDATES = 96
LOCAL_CANDIDATES = 96
LEADERS = 5
PRIOR_DISTANCE = 0.3
"""How far an earlier search's result lies from this one's for the same config."""


class BayesSampler(BaseSampler):
    """Samples the unit cube.

    It learns from `evidence` and not from the study, which cannot hold a result that still
    changes. `seek` sets the only other thing that a sample depends on.
    """

    def __init__(
        self, cube: Cube, evidence: Evidence, is_new: Callable[[Array], bool], seed: int
    ) -> None:
        self._cube, self._evidence, self._is_new, self._seed = cube, evidence, is_new, seed
        self._owners = np.append(cube.owners, len(cube.names))
        self._threads = ThreadpoolController()
        self._fitted: tuple[bytes, Kernel] | None = None
        self.seek(0)

    def seek(self, index: int) -> None:
        """The next sample is for the search's config number `index`."""
        self._index, self._random = index, np.random.default_rng([self._seed, 1, index])

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        return dict.fromkeys(self._cube.names, FloatDistribution(0, 1))

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        results = len(self._evidence)
        if self._index < OPENING and results < OPENING:
            candidates = self._opening()[[self._index]]
        elif results < 3:
            return {}
        else:
            with self._threads.limit(limits=1, user_api="blas"):
                candidates = self._by_promise()
        point = next(filter(self._is_new, candidates), None)
        return {} if point is None else dict(zip(self._cube.names, point.tolist(), strict=True))

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> float:
        return self._random.random()

    def _opening(self) -> Array:
        """A Latin hypercube, the same for every config of one search."""
        order, jitter = np.random.default_rng([self._seed, 0]).random(
            (2, OPENING, len(self._cube.names))
        )
        points = (order.argsort(axis=0) + jitter) / OPENING
        return 0.5 + (points - 0.5) * np.where(self._cube.is_ordered, OPENING_WIDTH, 1)

    def _by_promise(self) -> Array:
        """Candidates, the most promising first. Each call weighs the objectives anew."""
        cube, seen = self._cube, self._evidence.observations()
        weights = self._random.dirichlet(np.full(seen.targets.shape[1], 0.5))
        best = seen.targets.min(axis=0)

        def scalar(targets: Array) -> Array:
            gaps = (targets - best) * weights
            return (gaps.max(axis=1) + 0.05 * gaps.sum(axis=1)) / (weights.max() + 0.05)

        leaders = seen.points[scalar(seen.targets).argsort(kind="stable")[:LEADERS]]
        anywhere = self._random.random((RANDOM_CANDIDATES, len(cube.names)))
        candidates = np.vstack([anywhere, self._near(leaders)])
        features = self._features(cube.snapped(candidates))
        pending = self._features(self._evidence.pending())
        mean, deviation = self._kernel().predict(
            self._features(seen.points, seen.is_prior), seen.targets, pending, features
        )
        edge = EDGE_PENALTY / (1 + len(self._evidence) / EDGE_HALVED_AT)
        penalty = edge * ((candidates - 0.5) ** 2 @ cube.is_ordered)
        penalty += np.exp(-squared_distances(features, pending) / ELBOW_ROOM**2).sum(axis=1)
        # With priors there is no opening: the first configs stay near what is known to be good.
        optimism = OPTIMISM * min(self._index / OPENING, 1)
        return candidates[(scalar(mean - optimism * deviation) + penalty).argsort(kind="stable")]

    def _near(self, leaders: Array) -> Array:
        """Steps of many sizes from the leaders, with some parameters drawn again."""
        random = self._random
        starts = leaders[random.integers(len(leaders), size=LOCAL_CANDIDATES)]
        sizes = np.geomspace(0.03, 0.3, LOCAL_CANDIDATES)[:, None]
        steps = sizes * random.standard_normal(starts.shape) * self._cube.is_ordered
        points = np.abs(1 - np.abs(1 - starts.clip(0, 1) - steps)).clip(0, 1)
        again = np.isnan(starts) | (random.random(starts.shape) < 2 * sizes)
        return np.where(again, random.random(starts.shape), points)

    def _kernel(self) -> Kernel:
        """Fitted to the earliest results, whose number grows in steps: so it seldom changes."""
        results, count = len(self._evidence), 3
        while (more := count + count // 4 + 1) <= results:
            count = more
        seen = self._evidence.observations(first=count)
        key = seen.points.tobytes() + seen.targets.tobytes()
        if self._fitted is None or self._fitted[0] != key:
            features = self._features(seen.points, seen.is_prior)
            self._fitted = key, Kernel.fit(features, seen.targets, self._owners)
        return self._fitted[1]

    def _features(self, points: Array, is_prior: Array | float = 0) -> Array:
        source = np.full(len(points), PRIOR_DISTANCE) * is_prior
        return np.column_stack([self._cube.features(points), source])
