"""From the table of curves to what the Gaussian process is given."""

import numpy as np

from rung.planner.model.cube import Array
from rung.planner.model.curves import Curves
from rung.planner.model.gaussian_process import Indices, Observations

MOST_OBSERVED = 96
"""More observations than this are thinned out, which keeps the cost of a proposal flat."""
PRIOR_DISTANCE = 0.3
"""How far an earlier search's result lies from this one's for the same config."""
FLOOR = 0.15
"""Gaps to the best that are below this share of the median's count as about equal."""
RANK_SHARE = 0.3
"""How much of a target comes from the score's rank, and not from its value."""
IDLE_TICK = 0.15
"""How far the clock runs over the whole length when no trial gains anything."""
GAIN_TICK = 0.65
"""How much further it runs for each unit of the rate of gain."""
EXPECTED_GAIN = 2.0
"""The rate of gain that is assumed until a trial has passed a rung."""
GAINS_TO_HALVE = 4.0
"""A gain that this many more trials have shown counts half: it is common to them all."""


def features(curves: Curves, points: Array, is_prior: np.ndarray | bool = False) -> Array:
    source = np.full(len(points), PRIOR_DISTANCE) * is_prior
    return np.column_stack([curves.cube.features(points), source])


def observe(curves: Curves, losses: Array, floor: float) -> tuple[Observations, float]:
    """`losses` is by row and column. Also gives the log of how much their warping stretches."""
    rows, columns = _thinned(losses)
    targets, stretch, is_prior = np.empty(len(rows)), 0.0, rows < curves.priors
    for part, all_losses in (
        (is_prior, losses[: curves.priors]),
        (~is_prior, losses[curves.priors :]),
    ):
        if part.any():
            targets[part], more = _warped(losses[rows[part], columns[part]], all_losses, floor)
            stretch += more
    epochs = np.log(curves.epochs / curves.epochs[0])
    depth = epochs / (epochs[-1] or 1)
    at = features(curves, curves.points[rows], is_prior)
    clock = _clock(losses[curves.priors :], depth)
    return Observations(at, rows, columns, targets - targets.mean(), depth, clock), stretch


def _thinned(losses: Array) -> tuple[Indices, Indices]:
    """Of a crowded column: the best, the latest, and an even spread of the rest."""
    counts = np.sort((~np.isnan(losses)).sum(axis=0))
    room = (MOST_OBSERVED - np.cumsum(counts) + counts) // np.arange(len(counts), 0, -1)
    most = max(room.max(), 3)
    chosen = []
    for column in losses.T:
        rows = np.flatnonzero(~np.isnan(column))
        if len(rows) > most:
            rows, best, latest = rows[column[rows].argsort(kind="stable")], most // 2, most // 4
            rest = np.sort(rows[best:])
            spread = np.linspace(0, len(rest) - latest - 1, most - best - latest).astype(int)
            rows = np.concatenate([rows[:best], rest[len(rest) - latest :], rest[spread]])
        chosen.append(rows)
    return np.concatenate(chosen), np.repeat(np.arange(len(chosen)), list(map(len, chosen)))


def _warped(values: Array, table: Array, floor: float) -> tuple[Array, float]:
    """The log of the gap to the best, which spreads the leaders out and bunches the rest."""
    finite = np.sort(values[np.isfinite(values)]) / 2  # Halved, so that gaps cannot overflow.
    if not len(finite) or finite[0] == finite[-1]:
        return 1.0 * np.isinf(values), 0.0
    unit = finite[len(finite) // 2] - finite[0] or finite[-1] - finite[0]
    gaps = np.minimum((np.minimum(values / 2, finite[-1]) - finite[0]) / unit, 1e6)
    scale = np.log1p(1 / floor) / np.log1p(1 / FLOOR)
    warped = np.log1p(gaps / floor) / scale
    stretch = -np.log((gaps + floor) * scale).sum()
    if table.shape[1] == 1:
        return warped, stretch
    ordered = np.sort(table[~np.isnan(table)])
    ranks = (ordered.searchsorted(values) + ordered.searchsorted(values, "right")) / 2
    by_rank = 0.7 * np.log(ranks / len(ordered) + 0.02)
    by_value = np.minimum(warped, np.log1p(8 / floor) / scale)
    return (1 - RANK_SHARE) * by_value + RANK_SHARE * by_rank, stretch


def _clock(losses: Array, depth: Array) -> Array:
    """Runs fast where trials gain much between two rungs, compared with how much they differ.

    A ranking from before such a gain says little about the ranking after it, unless many trials
    have shown that all gain alike. Where no trial has got to yet, the clock runs on as it last did.
    """
    finite, steps = np.where(np.isfinite(losses), losses / 2, np.nan), np.diff(depth)
    ticks, rate, spread = np.empty(len(steps)), EXPECTED_GAIN, 0.0
    for column, step in enumerate(steps):
        values, gains = finite[:, column], finite[:, column] - finite[:, column + 1]
        values, gains = np.sort(values[~np.isnan(values)]), gains[~np.isnan(gains)]
        if len(values) > 2 and values[-1] > values[0]:
            here = values[len(values) // 2] - values[0] or values[-1] - values[0]
            spread += (here - spread) * ((len(values) - 2) / (len(values) - 1) if spread else 1)
        if len(gains) and (spread or not gains.any()):
            doubt = gains.mean() / (1 + (len(gains) - 1) / GAINS_TO_HALVE) + gains.std()
            seen = np.log1p(min(max(doubt, 0) / (spread or 1), 1e6)) / step
            rate += (seen - rate) * len(gains) / (len(gains) + 0.5)
        ticks[column] = step * (IDLE_TICK + GAIN_TICK * rate)
    return np.append(0, np.cumsum(ticks))
