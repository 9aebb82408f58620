"""A Gaussian process over (config, rung), for a hundred or so observations.

Two observations are alike as far as their configs are near (Matérn 5/2) and their rungs are
(Matérn 3/2). Each parameter may also have a straight or curved trend. Each trial has a curve of its
own that its config does not explain, and all share one unknown mean curve.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack
from scipy.optimize import minimize
from threadpoolctl import ThreadpoolController

from rung.planner.model.cube import Array

Indices = NDArray[np.intp]
BLAS = ThreadpoolController().select(user_api="blas")
"""On matrices this small, its threads cost several times what they save. Callers turn them off."""


class Prior(NamedTuple):
    """The median of a setting before any data, and the spread of its logarithm."""

    median: float
    spread: float


LENGTH = Prior(0.8, 0.7)
"""Of each parameter in a space of five. It grows with the root of their number."""
MEMORY = Prior(1.5, 0.3)
OWN_SHARE = Prior(0.25, 0.7)
WIDENING = Prior(0.8, 0.8)
TREND = Prior(0.5, 0.7)
"""These four are of the `Kernel` fields with their names."""
CURVATURE = 0.4
"""The variance of a curved trend, relative to that of a straight one."""
TREND_OF_RESULTS = Prior(1.0, 1.5)
LENGTH_OF_RESULTS = Prior(0.6, 1.0)
NOISE_OF_RESULTS = Prior(0.003, 3.0)
"""These stand for TREND, LENGTH and OWN_SHARE where there are only final results."""
RUNG_NOISE = 0.01
"""The variance of one score about its curve."""
MEAN_SLOPE = 2.0
"""How far the mean curve may be expected to move between the first rung and the end."""
FIT_STEPS = 8
"""Of L-BFGS, for a kernel over curves. One over final results gets twice as many."""
_PRIOR_AMPLITUDE, _PRIOR_COUNT = 0.1, 2
"""The amplitude before any data, and how many observations that guess is worth."""


@dataclass(frozen=True)
class Observations:
    features: Array
    rows: Indices
    """Equal for observations of one trial."""
    columns: Indices
    targets: Array
    depth: Array
    """For each column, its epoch on a log scale from 0 to 1."""
    clock: Array
    """For each column, how much the curves have moved by then."""

    def mean_covariance(self) -> Array:
        """By column: an unknown level and slope, and a random walk."""
        depth = self.depth
        return 10 + MEAN_SLOPE**2 * (4 * np.outer(depth, depth) + np.minimum.outer(depth, depth))


@dataclass(frozen=True)
class Kernel:
    lengths: Array
    """For each feature, the distance over which results stay alike."""
    memory: float
    """The same on the clock."""
    own_share: float
    """The variance that the config does not explain, relative to that which it does."""
    widening: float
    """How many times wider the spread is at the end than at the first rung."""
    trend: float
    """The variance of the trends, relative as `own_share` is."""

    @classmethod
    def fit(cls, seen: Observations, owners: Indices) -> tuple["Kernel", float]:
        """The most probable kernel, and its cost. Features with one owner share their length."""
        count, has_curves = owners.max() + 1, len(seen.depth) > 1
        length, own, trend = (
            (LENGTH, OWN_SHARE, TREND)
            if has_curves
            else (LENGTH_OF_RESULTS, NOISE_OF_RESULTS, TREND_OF_RESULTS)
        )
        scaled = length._replace(median=length.median * np.sqrt(count / 5))
        medians, spreads = np.array([*[scaled] * count, MEMORY, own, WIDENING, trend]).T

        def build(steps: Array) -> Kernel:
            values = medians * np.exp(spreads * steps)
            return cls(values[owners], *values[-4:])

        def cost(steps: Array) -> tuple[float, Array]:
            value, by_length, by_others = Posterior(build(steps), seen).likelihood()
            gradient = np.append(np.bincount(owners, by_length), by_others)
            return float(steps @ steps) / 2 - value, steps - spreads * gradient

        options = {"maxiter": FIT_STEPS * (1 if has_curves else 2)}
        start, bounds = np.zeros(len(medians)), [(-3.5, 3.5)] * len(medians)
        found = minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        return build(found.x), float(found.fun)

    def over_columns(self, seen: Observations) -> tuple[Array, Array]:
        """The covariance of each two columns, and its derivative by the log of `memory`."""
        apart = np.sqrt(3) * np.abs(seen.clock[:, None] - seen.clock) / self.memory
        spread = self.widening ** (seen.depth - seen.depth.mean())
        decay = np.outer(spread, spread) * np.exp(-apart)
        return (1 + apart) * decay, apart**2 * decay

    def trends(self, features: Array) -> Array:
        """Rows whose products are the covariance that the trends add."""
        terms = np.hstack([np.sqrt(12) * features, np.sqrt(180 * CURVATURE) * features**2])
        return terms * np.sqrt(self.trend / max(features.shape[1] - 1, 1))

    def over_configs(self, left: Array, right: Array) -> tuple[Array, Array]:
        """The covariance of each pair of features, and the factor for its derivatives."""
        left, right = left / self.lengths, right / self.lengths
        squared = (left**2).sum(axis=1)[:, None] + (right**2).sum(axis=1) - 2 * left @ right.T
        apart = np.sqrt(5 * np.abs(squared))
        slope = (1 + apart) * (decay := np.exp(-apart))
        return slope + apart**2 / 3 * decay, slope


class Posterior:
    """What the observations say about the last column. Variances are in units of `amplitude`."""

    def __init__(self, kernel: Kernel, seen: Observations) -> None:
        self.kernel, self.seen = kernel, seen
        self.columns, self._by_memory = kernel.over_columns(seen)
        self._mean, self._pairs = seen.mean_covariance(), np.ix_(seen.columns, seen.columns)
        self._is_same = seen.rows[:, None] == seen.rows
        alike, self._slope = kernel.over_configs(seen.features, seen.features)
        self._trends = kernel.trends(seen.features)
        self._configs = alike + self._trends @ self._trends.T + kernel.own_share * self._is_same
        covariance = self._configs * self.columns[self._pairs] + self._mean[self._pairs]
        covariance.flat[:: len(covariance) + 1] += RUNG_NOISE if len(seen.depth) > 1 else 1e-9
        root = lapack.dpotrf(covariance, lower=True)[0]
        self._whitening = lapack.dtrtri(root, lower=True)[0]
        self._whitened = self._whitening @ seen.targets
        squares = self._whitened @ self._whitened + _PRIOR_AMPLITUDE * _PRIOR_COUNT
        self.amplitude = squares / (len(covariance) + _PRIOR_COUNT)

    def overlap(self, features: Array, rows: Indices | int = -1) -> Array:
        """A column for each of these configs' ends, to give to `mean` and `covariance`."""
        seen = self.seen
        alike = self.kernel.over_configs(seen.features, features)[0]
        alike += self._trends @ self.kernel.trends(features).T
        alike += self.kernel.own_share * (seen.rows[:, None] == rows)
        shared = alike * self.columns[seen.columns, -1:] + self._mean[seen.columns, -1:]
        return self._whitening @ shared

    def mean(self, overlap: Array) -> Array:
        return overlap.T @ self._whitened

    def variance(self, features: Array, overlap: Array) -> Array:
        """Of each config's end."""
        alike = 1 + self.kernel.own_share + (self.kernel.trends(features) ** 2).sum(axis=1)
        return self._covariance(alike, overlap, overlap)

    def covariance(self, one: Array, its_overlap: Array, features: Array, overlap: Array) -> Array:
        """Of each config's end with that of `one` other trial."""
        kernel = self.kernel
        alike = (
            kernel.over_configs(one, features)[0] + kernel.trends(one) @ kernel.trends(features).T
        )
        return self._covariance(alike[0], its_overlap, overlap)

    def _covariance(self, alike: Array, left: Array, right: Array) -> Array:
        return alike * self.columns[-1, -1] + self._mean[-1, -1] - (left * right).sum(axis=0)

    def likelihood(self) -> tuple[float, Array, list[float]]:
        """Its logarithm, and the gradient of that by the logs of the kernel's fields."""
        seen, count = self.seen, len(self._whitened) + _PRIOR_COUNT
        value = np.log(self._whitening.diagonal()).sum() - count / 2 * np.log(self.amplitude)
        weights = self._whitening.T @ self._whitened
        slack = np.outer(weights, weights / self.amplitude) - self._whitening.T @ self._whitening
        by_configs = slack * self.columns[self._pairs]
        scaled, pull = seen.features / self.kernel.lengths, 5 / 3 * by_configs * self._slope
        by_length = pull.sum(axis=1) @ scaled**2 - (scaled * (pull @ scaled)).sum(axis=0)
        depth = seen.depth[seen.columns] - seen.depth.mean()
        by_others = [
            (slack * self._configs * self._by_memory[self._pairs]).sum() / 2,
            self.kernel.own_share * by_configs[self._is_same].sum() / 2,
            (by_configs * self._configs).sum(axis=1) @ depth,
            (self._trends * (by_configs @ self._trends)).sum() / 2,
        ]
        return value, by_length, by_others
