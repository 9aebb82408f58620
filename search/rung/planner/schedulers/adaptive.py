"""ASHA that learns how many should pass each rung: those worth more than a new trial would be."""

from collections.abc import Sequence

import numpy as np

from rung.planner.model.cube import Array
from rung.planner.model.forecast import Forecast
from rung.planner.model.prospects import Prospects
from rung.trial import Trial

START_BONUS = -0.35
"""Added to a new trial's index. Being the best of many guesses, that is too high."""
TRUSTED_START_BONUS = 0.8
"""A new trial also tells about its neighbours, as far as its first score can be trusted."""
SCARCITY = 30.0
"""With few trials left to start, each is held back in favour of training those there are."""
LAST_CHANCE = 1.3
"""With none left, a trial goes on unless it trails by this many standard deviations."""
STOPPING_BONUS = 0.5
"""Added to the index of a trial that cannot pause, since to stop it is final."""
CUT_WHEN_TRUSTED = 0.6
"""The least share of its trials that a rung holds back, if its scores are fully trusted."""


class AdaptiveAsha:
    def __init__(self, prospects: Prospects, is_guided: bool) -> None:
        """`is_guided` says that new configs are the best of `prospects`, and not random ones."""
        self._prospects, self._curves, self._is_guided = prospects, prospects.curves, is_guided

    def update(self, trial: Trial) -> None:
        """The planner keeps the curves current, for the sampler too."""

    def promotions(self, left: int) -> Sequence[int]:
        curves = self._curves
        is_paused = curves.rows["is_paused"] & (np.arange(len(curves)) >= curves.priors)
        if not is_paused.any():
            return ()
        if (forecast := self._prospects.forecast()) is None:
            return () if left else (np.flatnonzero(is_paused) - curves.priors).tolist()
        margins = self._margins(forecast, left)
        ready = np.flatnonzero(is_paused[forecast.rows] & (margins >= 0))
        ready = ready[np.argsort(-margins[ready], kind="stable")]
        return (forecast.rows[ready] - curves.priors).tolist()

    def goes_on(self, trial: Trial, left: int, can_pause: bool) -> bool:
        if (forecast := self._prospects.forecast()) is None:
            return not (can_pause and left)
        row = self._curves.row_of(trial)
        margins = self._margins(forecast, left, self._curves.rows["level"][row])
        is_own = forecast.rows == row
        own = margins[is_own].max(initial=-np.inf)
        if not can_pause:
            bonus = STOPPING_BONUS if left else 0
            return bool(own + bonus >= 0 or self._holds_record(forecast)[is_own].any())
        is_rival = self._curves.rows["is_paused"][forecast.rows] & bool(left)
        return bool(own >= margins[is_rival].max(initial=0))

    def _margins(self, forecast: Forecast, left: int, asking: int = 0) -> Array:
        """By how much each of `forecast.rows` is worth more than a new trial.

        `asking` is the level of a running trial that waits for its verdict.
        """
        if left:
            candidates = self._prospects.candidates(forecast)
            start = candidates.best if self._is_guided else candidates.typical
            start += START_BONUS + TRUSTED_START_BONUS * forecast.trust[0]
            start -= np.log1p(SCARCITY / (left + len(self._curves) - self._curves.priors))
            margins = self._prospects.of_trials(forecast) - start
        else:
            lead, doubt = forecast.of_trials
            violations = self._curves.rows["violation"][forecast.rows]
            margins = np.where(violations > violations.min(), -1, lead / doubt + LAST_CHANCE)
            margins[self._holds_record(forecast)] = np.inf
        is_crowded = self._is_crowded(forecast, asking)[self._curves.rows["level"][forecast.rows]]
        margins[is_crowded & (margins < np.inf)] = -np.inf
        margins[forecast.rows == forecast.leaders[0]] = np.inf
        return margins

    def _is_crowded(self, forecast: Forecast, asking: int) -> np.ndarray:
        """By level: whether as many have gone on from there as its scores' trust allows.

        Without this, near ties would all be trained to the end, for next to no gain.
        """
        rows, levels = self._curves.rows[self._curves.priors :], len(forecast.trust) + 1
        at = np.bincount(rows["level"], minlength=levels)
        reached = np.cumsum(at[::-1])[::-1]
        running = np.bincount(rows["level"], rows["is_running"], levels)
        running[asking] -= 1
        return (
            reached - at + running
            >= (1 - CUT_WHEN_TRUSTED * np.append(0, forecast.trust)) * reached
        )

    def _holds_record(self, forecast: Forecast) -> np.ndarray:
        """Marks the trial that would win if the search ended now. It is trained to its end."""
        rows = self._curves.rows[forecast.rows]
        losses = np.fmin.reduce(self._curves.losses[forecast.rows, :, 0], axis=1)
        is_out = rows["has_failed"] | (forecast.rows < self._curves.priors)
        return np.arange(len(rows)) == np.lexsort((losses, rows["violation"], is_out))[0]
