"""What it is worth to train a trial on, given that it can be dropped at any later rung.

The measure is Gittins' index: the highest price for an epoch at which going on still pays. Where
the next rung tells much about the end, a look costs little, and so long shots are worth one.
Where it tells nothing, a trial is worth only its expected gain over the whole remaining cost.
"""

from functools import lru_cache

import numpy as np
from scipy.special import erfcx

from rung.planner.model.cube import Array
from rung.planner.model.gaussian_process import Indices

_LEADS = np.linspace(-4.5, 4.5, 61)
_PRICES = np.exp(np.linspace(-13, 4, 26))
_SQUARES = (_LEADS[:, None] - _LEADS) ** 2 / 2


def gittins(epochs: Array, trust: Array) -> "Gittins":
    """`trust` is each column's correlation with the last one. Rounding it makes tables recur."""
    return _cached(tuple(epochs), tuple(np.sin(np.round(np.arcsin(trust.clip(0, 1)), 1))))


@lru_cache(maxsize=256)
def _cached(epochs: tuple[float, ...], trust: tuple[float, ...]) -> "Gittins":
    return Gittins(np.array(epochs), np.array(trust))


class Gittins:
    def __init__(self, epochs: Array, trust: Array) -> None:
        known = np.maximum.accumulate(np.append(0, trust**2))
        steps = np.maximum(np.diff(known), 1e-3)
        doubts = np.sqrt(np.maximum(1 - known[:-1], steps))
        costs, each = np.diff(epochs, prepend=0) / epochs[-1], np.arange(len(_LEADS))
        worth = np.maximum(_LEADS, 0)[:, None]  # By lead and by price.
        self._tables = {}
        for level in reversed(range(len(epochs))):
            moves = np.exp(-np.minimum(_SQUARES / steps[level], 50))
            net = moves @ worth / moves.sum(axis=1)[:, None] - costs[level] * _PRICES
            dear = (net > 0).sum(axis=1).clip(1, len(_PRICES) - 1)
            above, below = net[each, dear - 1], net[each, dear]
            share = (above / np.maximum(above - below, 1e-300)).clip(0, 1)
            price = _PRICES[dear - 1] + share * (_PRICES[dear] - _PRICES[dear - 1])
            leads, is_told = _LEADS / doubts[level], net[:, 0] > 0
            bonus = np.log(price / doubts[level]) - _log_improvement(leads)
            self._tables[level] = leads[is_told], bonus[is_told]
            worth = np.maximum(net, 0)

    def index(self, lead: Array, doubt: Array, levels: Indices) -> Array:
        """Its logarithm, for trials that have passed `levels` rungs, and are `lead` ± `doubt`."""
        leads = lead / doubt
        index = np.log(doubt) + _log_improvement(leads)
        for level in np.unique(levels) if len(self._tables) > 1 else ():
            index[levels == level] += np.interp(leads[levels == level], *self._tables[level])
        return index


def _log_improvement(lead: Array) -> Array:
    """The log of the mean of max(lead + a standard normal, 0)."""
    size = np.abs(lead)
    scaled = 1 / np.sqrt(2 * np.pi) - size / 2 * erfcx(size / np.sqrt(2))
    behind = np.log(np.maximum(scaled, 1e-12)) - size**2 / 2
    return np.where(lead > 0, np.log(np.maximum(lead, 1e-300) + np.exp(behind)), behind)
