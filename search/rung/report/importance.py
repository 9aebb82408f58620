"""How much each parameter mattered, among configs that were trained equally long."""

import math
import statistics
from dataclasses import dataclass

import numpy as np

from rung.report.axes import Axis
from rung.report.effects import effects
from rung.report.reading import Config, Reading
from rung.trial import State

FEWEST_CONFIGS = 10
MOST_CONFIGS = 500
RELIABLE = 0.3
"""Below this share of the ranking explained, importances are mostly chance."""


@dataclass(frozen=True)
class Importance:
    epoch: float
    """Scores are the best up to this epoch. Infinite if they are the final ones."""
    losses: dict[int, float]
    """By the config's place."""
    shares: list[tuple[Axis, float]]
    """The largest first. They add up to 1."""
    explained: float
    """The share of the ranking's variance that is predicted for configs left out of the fit."""


def importances(reading: Reading) -> list[Importance]:
    """The one that says most about final scores first. Empty if there is too little to go on.

    Under early stopping there are two. The first rung has every config, but may show only what
    makes for a fast start. A later rung has only the values that did well.
    """
    ends = sorted(config.cut_at for config in reading.scored)
    if not reading.is_search or len(reading.axes) < 2 or len(ends) < FEWEST_CONFIGS:
        return []
    first = ends[len(ends) // 10]
    diverged = [c for c in reading.configs if State.DIVERGED in (t.state for t in c.trials)]
    early = _importance(reading, [*reading.reached(first), *diverged], first)
    deepest = None
    for count in (FEWEST_CONFIGS, max(FEWEST_CONFIGS, len(ends) // 4)):
        if (epoch := ends[-count]) > first and not (deepest and deepest.epoch == epoch):
            late = _importance(reading, reading.reached(epoch), epoch)
            deepest = deepest or late
            if (
                early
                and late
                and _fades(early, _importance(reading, reading.reached(epoch), first), late)
            ):
                return [late, early]
    return [found for found in (early, deepest) if found]


def _fades(early: Importance, before: Importance | None, late: Importance) -> bool:
    """Whether what led at the first rung gave way to something else that is clear and sizeable.

    `before` and `late` are of the same configs, at the first rung and at the later one.
    """

    def share(found: Importance) -> float:
        return next(share for axis, share in found.shares if axis is early.shares[0][0])

    def spread(found: Importance) -> float:
        return float(np.ptp(np.quantile(list(found.losses.values()), [0.15, 0.85])))

    if before is None or share(before) - share(late) < 0.15 or late.explained < 0.4:
        return False
    later = [late.losses.get(place, loss) for place, loss in before.losses.items()]
    carried_over = statistics.linear_regression(list(before.losses.values()), later).slope
    # The later gaps must be sizeable beside the early ones, and beside what is left of those.
    return spread(late) > max(0.22, carried_over / 2) * spread(early)


def _importance(reading: Reading, configs: list[Config], epoch: float) -> Importance | None:
    """It explains ranks and not scores, so that one exploding loss cannot decide everything."""
    chosen = np.random.default_rng(0).permutation(len(configs))[:MOST_CONFIGS]
    losses = {configs[index].place: _loss(reading, configs[index], epoch) for index in chosen}
    losses = {place: loss for place, loss in losses.items() if not math.isnan(loss)}
    if len(losses) < FEWEST_CONFIGS or len(set(losses.values())) < 2:
        return None
    values = np.array(list(losses.values()))
    sizes, explained = effects(reading.axes, list(losses), values)
    if not sizes.sum():
        return None
    shares = zip(reading.axes, (sizes / sizes.sum()).tolist(), strict=True)
    return Importance(epoch, losses, sorted(shares, key=lambda pair: -pair[1]), explained)


def _loss(reading: Reading, config: Config, epoch: float) -> float:
    """The worst there is if it diverged, and NaN if it had no score by then."""
    metric = reading.metric
    if not config.estimate:
        return 1e300
    if epoch == math.inf:
        return metric.loss(config.score)
    curves = (reading.curve(trial.number).get(metric.name, []) for trial in config.trials)
    return statistics.fmean(
        min((metric.loss(value) for at, value in curve if at <= epoch), default=math.nan)
        for curve in curves
    )
