"""Gaussian-process regression with a Matérn 3/2 kernel, for a hundred or so points.

Targets have a column for each objective, with mean 0 and variance 1. All share one kernel.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from rung.planner.cube import Array

PRIOR_LENGTH = 1.0
PRIOR_NOISE = 0.2
FIT_STEPS = 5


@dataclass(frozen=True)
class Kernel:
    lengths: Array
    """For each feature, the distance over which results stay alike."""
    noise: float
    """The variance that the features do not explain, as a share of that which they do."""

    @classmethod
    def fit(cls, features: Array, targets: Array, owners: NDArray[np.intp]) -> Self:
        """A few Rprop steps up the likelihood, with a standard normal prior on each logarithm.

        Features with the same owner share their length.
        """
        prior = np.log([*[PRIOR_LENGTH] * (owners.max() + 1), PRIOR_NOISE])
        logs, steps, last = prior, np.full_like(prior, 0.4), np.zeros_like(prior)
        for _ in range(FIT_STEPS):
            kernel = cls(np.exp(logs[owners]), np.exp(logs[-1]))
            by_length, by_noise = kernel._gradient(features, targets)
            gradient = np.append(np.bincount(owners, by_length), by_noise) - (logs - prior)
            steps = steps * np.where(gradient * last < 0, 0.5, 1.1)
            logs, last = logs + steps * np.sign(gradient), gradient
        return cls(np.exp(logs[owners]), np.exp(logs[-1]))

    def predict(
        self, features: Array, targets: Array, pending: Array, candidates: Array
    ) -> tuple[Array, Array]:
        """The mean and the standard deviation at each candidate.

        `pending` points have no result yet. They leave the mean alone, and remove the doubt.
        """
        known, count = np.vstack([features, pending]) / self.lengths, len(features)
        covariance = _matern(known, known)[0] + self.noise * np.eye(len(known))
        whitening = _inverse_root(covariance)
        weights = whitening[:count, :count] @ targets
        overlap = whitening @ _matern(known, candidates / self.lengths)[0]
        unexplained = np.maximum(1 - np.einsum("ij,ij->j", overlap, overlap), 0)
        variance = np.outer(unexplained, (weights**2).mean(axis=0))
        return overlap[:count].T @ weights, np.sqrt(variance)

    def _gradient(self, features: Array, targets: Array) -> tuple[Array, float]:
        """Of the log likelihood at the best amplitude, by each log length and by the log noise."""
        scaled, (count, objectives) = features / self.lengths, targets.shape
        covariance, decay = _matern(scaled, scaled)
        whitening = _inverse_root(covariance + self.noise * np.eye(count))
        precision = whitening.T @ whitening
        weights = precision @ targets
        amplitudes = (weights * targets).mean(axis=0) + 1e-9
        slack = (weights / amplitudes) @ weights.T - objectives * precision
        pull = 3 * slack * decay
        by_length = pull.sum(axis=1) @ scaled**2 - (scaled * (pull @ scaled)).sum(axis=0)
        return by_length, self.noise * slack.trace() / 2


def squared_distances(left: Array, right: Array) -> Array:
    squared = left @ (-2 * right.T)
    squared += (left**2).sum(axis=1)[:, None]
    squared += (right**2).sum(axis=1)
    return np.abs(squared, out=squared)


def _matern(left: Array, right: Array) -> tuple[Array, Array]:
    """The covariance of each pair, and its exponential factor."""
    distance = np.sqrt(3 * squared_distances(left, right))
    decay = np.exp(-distance)
    return (1 + distance) * decay, decay


def _inverse_root(covariance: Array) -> Array:
    """The inverse of the Cholesky factor."""
    return _invert_lower(np.linalg.cholesky(covariance))


def _invert_lower(lower: Array) -> Array:
    """By halves, since NumPy has no triangular solver and SciPy is slow to import."""
    if len(lower) <= 32:
        return np.linalg.inv(lower)
    half, inverse = len(lower) // 2, np.zeros_like(lower)
    top = inverse[:half, :half] = _invert_lower(lower[:half, :half])
    bottom = inverse[half:, half:] = _invert_lower(lower[half:, half:])
    inverse[half:, :half] = -bottom @ lower[half:, :half] @ top
    return inverse
