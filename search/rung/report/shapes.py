"""What the shape of one trial's curves says. Noise alone should say nothing."""

import math
import statistics
from dataclasses import dataclass

from rung.report.pairs import Pair, pairs
from rung.report.reading import Curve
from rung.spec.goal import Metric

Losses = list[tuple[float, float]]
"""Epochs and finite values, turned so that lower is better."""


@dataclass(frozen=True)
class Turn:
    """Validation was at its best at `epoch`, and has been clearly worse since."""

    pair: Pair
    epoch: float
    best: float
    last: float
    is_overfitting: bool
    """Whether training went on improving meanwhile."""


def turn(curve: Curve, objective: Metric) -> Turn | None:
    pair, metric = _telling_pair(curve, objective)
    losses = _losses(curve, pair.main, metric)
    if len(losses) < 5:
        return None
    values = [value for _, value in losses]
    at = values.index(min(values))
    since = values[at + 1 :]
    if len(since) < 3:
        return None
    floor = statistics.median(values[max(0, at - 1) : at + 2] if at else values[:1])
    rise = statistics.median(since[-max(3, len(since) // 5) :]) - floor
    if rise <= max(0.05 * abs(floor), 3 * _noise(values)):
        return None
    epoch = losses[at][0]
    training = [v for e, v in _losses(curve, pair.training, metric) if e >= epoch]
    improved = len(training) > 1 and training[-1] < training[0]
    return Turn(pair, epoch, metric.loss(values[at]), metric.loss(values[-1]), improved)


def late_gain(curve: Curve, objective: Metric) -> tuple[float, float] | None:
    """If the score was still improving at the end: over how many epochs, and by how much."""
    losses = _losses(curve, objective.name, objective)
    if len(losses) < 3:
        return None
    values = [value for _, value in losses]
    window = max(1, len(values) // 5)
    if min(values[-window:]) >= min(values[:-window]):
        return None
    gain = statistics.fmean(values[-2 * window : -window]) - statistics.fmean(values[-window:])
    noise = _noise(values[len(values) // 2 :]) / math.sqrt(window)
    if gain <= max(0.02 * (values[0] - min(values)), 0.003 * abs(values[-1]), 3 * noise):
        return None
    change = values[-1 - window] - values[-1]
    return (losses[-1][0] - losses[-1 - window][0], change) if change > 0 else None


def final_gain(curve: Curve, objective: Metric) -> tuple[float, float] | None:
    """Like `late_gain`, but any gain worth naming counts if the last epoch was the best."""
    losses = _losses(curve, objective.name, objective)
    values = [value for _, value in losses]
    if len(values) < 2 or values[-1] > min(values):
        return late_gain(curve, objective)
    epoch, before = losses[-1 - max(1, len(values) // 5)]
    best_before = min(value for at, value in losses if at <= epoch)
    is_gain = best_before - values[-1] > 0.001 * (statistics.median(values[:3]) - values[-1])
    return (losses[-1][0] - epoch, before - values[-1]) if is_gain else None


def is_stuck(curve: Curve, objective: Metric, best_score: float) -> bool:
    """Whether it ended far behind the best score, having made up next to none of the way."""
    values = [value for _, value in _losses(curve, objective.name, objective)]
    if len(values) < 3:
        return False
    behind = min(values) - objective.loss(best_score)
    is_far = behind > 0.5 * max(abs(best_score), abs(min(values)))
    return is_far and values[0] - min(values) < 0.2 * behind


def lags_in_training(curve: Curve, objective: Metric) -> bool:
    """Whether it ended clearly worse on the training data than on the validation data."""
    pair, metric = _telling_pair(curve, objective)
    validation = _losses(curve, pair.main, metric)[-3:]
    training = _losses(curve, pair.training, metric)[-3:]
    if len(validation) < 3 or len(training) < 3 or validation[-1][0] < 8:
        return False
    # Training metrics are means over the epoch, so the fair rival is the epoch before.
    rivals = zip(training[1:], validation[:-1], strict=True)
    return all(trained - held > 0.1 * abs(held) for (_, trained), (_, held) in rivals)


def _telling_pair(curve: Curve, objective: Metric) -> tuple[Pair, Metric]:
    """The loss if it is known for both splits, as it turns before accuracy does."""
    found = pairs(curve)
    for pair in found:
        if pair.training and "loss" in pair.stem.lower():
            return pair, Metric(name=pair.main, goal="minimize")
    alone = Pair(objective.name, objective.name)
    return next((pair for pair in found if pair.main == objective.name), alone), objective


def _losses(curve: Curve, name: str | None, metric: Metric) -> Losses:
    points = curve.get(name, []) if name else []
    return [(epoch, metric.loss(value)) for epoch, value in points if math.isfinite(value)]


def _noise(values: list[float]) -> float:
    """About one standard deviation of the jitter around the trend."""
    bends = [abs(a - 2 * b + c) for a, b, c in zip(values, values[1:], values[2:], strict=False)]
    return 0.6 * statistics.median(bends) if bends else 0.0
