"""What stands between a config and a usable result: failing, missing a constraint, and time."""

import numpy as np
from scipy.special import log_ndtr

from rung.planner.model import observations
from rung.planner.model.cube import Array
from rung.planner.model.curves import Curves
from rung.planner.model.gaussian_process import Kernel, Observations, Posterior

MOST_OBSERVED = 64
"""The model of viability is given this many configs at most, half of them bad ones."""
OVERHEAD_SECONDS = 0.05
"""Added to each epoch, so that the jitter of very short ones counts for nothing."""
UNEVEN = np.log(1.5)
"""Times count only if they differ by this much. Otherwise a seed would not repeat its search."""
BARRIER = 1000
"""What a config loses of its index for each standard deviation by which it is inside the margin."""
MARGIN = 0.5
"""Configs keep this many standard deviations to the safe side of where trouble is expected."""


class Viability:
    """The chance that a config neither fails nor misses a constraint."""

    def __init__(self, curves: Curves) -> None:
        self._curves = curves
        self._fitted: tuple[bytes, Posterior] | None = None

    def log_chance(self, points: Array) -> Array:
        curves, rows = self._curves, self._curves.rows
        is_bad = rows["has_failed"] | (rows["violation"] > 0)
        if not is_bad.any():
            return np.zeros(len(points))
        good = np.flatnonzero(~is_bad & (rows["level"] > 0))
        chosen = np.concatenate([_some(np.flatnonzero(is_bad)), _some(good)])
        violations = np.minimum(rows["violation"][chosen], 1e6)
        targets = np.where(is_bad[chosen], -1 - violations / (violations.max() or 1), 1)
        if self._fitted is None or self._fitted[0] != chosen.tobytes() + targets.tobytes():
            at = observations.features(curves, curves.points[chosen], chosen < curves.priors)
            seen = Observations(at, chosen, np.zeros_like(chosen), targets, *np.zeros((2, 1)))
            self._fitted = chosen.tobytes() + targets.tobytes(), Posterior(_kernel(seen), seen)
        posterior = self._fitted[1]
        overlap = posterior.overlap(features := observations.features(curves, points))
        variance = posterior.variance(features, overlap) - posterior.kernel.own_share
        odds = posterior.mean(overlap) / np.sqrt(variance.clip(1e-6) * posterior.amplitude)
        # The model of the curves knows nothing of such places, and would be lured by that.
        return log_ndtr(odds) + BARRIER * np.minimum(odds - MARGIN, 0)


def _some(rows: np.ndarray) -> np.ndarray:
    """The latest, and an even spread of the earlier ones."""
    half = MOST_OBSERVED // 4
    if len(rows) <= 2 * half:
        return rows
    return np.append(rows[np.linspace(0, len(rows) - half - 1, half).astype(int)], rows[-half:])


def _kernel(seen: Observations) -> Kernel:
    """Short along the features that tell the good from the bad, and long along the others."""
    centred = seen.features - seen.features.mean(axis=0)
    spreads = centred.std(axis=0) * seen.targets.std() + 1e-9
    telling = np.abs(seen.targets @ centred) / len(centred) / spreads
    lengths = 0.6 / (0.2 + telling / (telling.max() or 1))
    return Kernel(lengths, memory=1, own_share=0.05, widening=1, trend=0.5)


def log_costs(curves: Curves, points: Array) -> Array:
    """The log of an epoch's time for each of these configs, from a regression on the trials'."""
    seconds = curves.rows["seconds"][curves.priors :]
    timed = np.flatnonzero(~np.isnan(seconds))[-200:]
    if len(timed) < 5 or len(curves.epochs) == 1:
        return np.zeros(len(points))
    logs = np.log(seconds[timed] + OVERHEAD_SECONDS)
    ordered = np.sort(logs)
    if ordered[len(logs) * 3 // 4] - ordered[len(logs) // 4] < UNEVEN:
        return np.zeros(len(points))
    known = curves.cube.features(curves.points[curves.priors + timed])
    centred = known - known.mean(axis=0)
    slopes = np.linalg.solve(centred.T @ centred + 0.1 * np.eye(known.shape[1]), centred.T @ logs)
    return (curves.cube.features(points) - known.mean(axis=0)) @ slopes
