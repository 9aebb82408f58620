"""Where each config will end, for one objective, and so which is most worth training."""

from functools import cached_property

import numpy as np

from rung.planner.model import observations
from rung.planner.model.cube import Array
from rung.planner.model.curves import Curves
from rung.planner.model.gaussian_process import BLAS, Indices, Kernel, Posterior
from rung.planner.model.gittins import Gittins, gittins

CAUTION = 0.8
"""The leader is the trial whose forecast is best after adding this many standard deviations."""
DOUBT = 0.85
"""Scales the model's standard deviations."""
FLOORS = (0.03, 0.3, 10.0)
"""With final results alone, the warping that explains them best is chosen among these."""
REFIT_GROWTH = 1.3
"""The kernel is fitted again whenever the observations have grown by this factor."""


class Forecaster:
    """Makes forecasts, and keeps the kernel between them for as long as it stays the same."""

    def __init__(self, curves: Curves, objective: int) -> None:
        self._curves, self._objective = curves, objective
        self._owners = np.append(curves.cube.owners, len(curves.cube.names))
        self._fitted: tuple[bytes, Kernel, float] | None = None
        self._latest: tuple[int, Forecast | None] = -1, None

    def forecast(self) -> "Forecast | None":
        """None until there are two observations."""
        curves = self._curves
        if self._latest[0] != curves.version:
            losses = curves.losses[:, :, self._objective]
            found = self._made(losses) if (~np.isnan(losses)).sum() > 1 else None
            self._latest = curves.version, found
        return self._latest[1]

    @BLAS.wrap(limits=1)
    def _made(self, losses: Array) -> "Forecast":
        kernel, floor = self._kernel(losses)
        seen = observations.observe(self._curves, losses, floor)[0]
        return Forecast(self._curves, Posterior(kernel, seen))

    def _kernel(self, losses: Array) -> tuple[Kernel, float]:
        """Fitted to the earliest observations, whose number grows in steps.

        So it is seldom fitted, and a resumed search comes to the same kernel.
        """
        curves, has_curves = self._curves, losses.shape[1] > 1
        times, count = np.sort(curves.times[~np.isnan(losses)]), 2
        while (more := self._next_count(count, has_curves)) <= len(times):
            count = more
        early = np.where(curves.times <= times[count - 1], losses, np.nan)
        early = early[: np.flatnonzero(~np.isnan(early).all(axis=1))[-1] + 1]
        if self._fitted is None or self._fitted[0] != early.tobytes():
            fits = []
            for floor in (observations.FLOOR,) if has_curves else FLOORS:
                seen, stretch = observations.observe(curves, early, floor)
                kernel, cost = Kernel.fit(seen, self._owners)
                fits.append((cost - stretch, floor, kernel))
            _, floor, kernel = min(fits)
            self._fitted = early.tobytes(), kernel, floor
        return self._fitted[1:]

    @staticmethod
    def _next_count(count: int, has_curves: bool) -> int:
        return int(count * (REFIT_GROWTH if has_curves or count > 32 else 1.1)) + 1


class Forecast:
    """A lead is how far an end is expected below the leader's, in the model's own units."""

    def __init__(self, curves: Curves, posterior: Posterior) -> None:
        self._curves, self._posterior = curves, posterior
        self.rows = np.unique(posterior.seen.rows)
        """The trials that the model was given, and so has a forecast of."""
        self._features = observations.features(curves, curves.points[self.rows])
        own = np.where(self.rows < curves.priors, -1, self.rows)
        self._overlap = posterior.overlap(self._features, own)
        self.means = posterior.mean(self._overlap)
        self._variances = posterior.variance(self._features, self._overlap)
        bounds = self.means + CAUTION * self._deviation(self._variances)
        rows, is_prior = curves.rows[self.rows], self.rows < curves.priors
        order = np.lexsort((bounds, is_prior, rows["violation"] > 0, rows["has_failed"]))
        self._first = int(order[0])
        self.leaders = self.rows[order]
        """The most promising first."""

    @cached_property
    def trust(self) -> Array:
        """For each column, the correlation of its scores with the final ones."""
        columns = self._posterior.columns
        return columns[:, -1] / np.sqrt(columns.diagonal() * columns[-1, -1])

    @property
    def unit(self) -> float:
        """About how much the ends of two configs differ."""
        return float(np.sqrt(self._posterior.amplitude))

    @cached_property
    def of_trials(self) -> tuple[Array, Array]:
        """The lead of each of `rows`, and its standard deviation."""
        return self._against_leader(self._features, self._overlap, self._variances)

    def of_configs(self, points: Array, pending: Array) -> tuple[Array, Array]:
        """The same for untried configs. There is less to learn near those that are `pending`."""
        posterior, features = self._posterior, observations.features(self._curves, points)
        overlap = posterior.overlap(features)
        variances = posterior.variance(features, overlap)
        lead, doubt = self._against_leader(features, overlap, variances)
        if len(pending):
            others = observations.features(self._curves, pending)
            alike = posterior.kernel.over_configs(features, others)[0]
            doubt *= np.sqrt(
                (1 - alike**2 / (1 + posterior.kernel.own_share)).clip(1e-12).prod(axis=1)
            )
        return lead, doubt

    def index(self, lead: Array, doubt: Array, levels: Indices) -> Array:
        return self._gittins.index(lead, doubt, levels)

    @cached_property
    def _gittins(self) -> Gittins:
        return gittins(self._curves.epochs, self.trust)

    def _against_leader(
        self, features: Array, overlap: Array, variances: Array
    ) -> tuple[Array, Array]:
        """What is unknown about all ends alike, such as how far curves will fall, cancels out."""
        posterior, first = self._posterior, slice(self._first, self._first + 1)
        shared = posterior.covariance(
            self._features[first], self._overlap[:, first], features, overlap
        )
        apart = variances + self._variances[first] - 2 * shared
        return self.means[first] - posterior.mean(overlap), DOUBT * self._deviation(apart)

    def _deviation(self, variances: Array) -> Array:
        return np.sqrt(np.maximum(variances, 1e-12) * self._posterior.amplitude)
