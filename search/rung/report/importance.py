"""How much each parameter mattered: permutation importance in a random forest."""

import math
from dataclasses import dataclass

import numpy as np

from rung.report.axes import Axis
from rung.report.reading import Reading
from rung.trial import State

FEWEST_CONFIGS = 12
MOST_CONFIGS = 1500


@dataclass(frozen=True)
class Importance:
    shares: list[tuple[Axis, float]]
    """The largest first. They add up to 1."""
    explained: float
    """The share of the ranking's variance that the forest predicts for configs it has not seen."""


def importance(reading: Reading) -> Importance | None:
    """None if there is too little to learn from.

    The forest predicts a config's rank and not its score, so that one exploding loss cannot
    decide everything and a diverged trial can count as the worst.
    """
    losses = {config.place: reading.metric.loss(config.score) for config in reading.scored}
    for config in reading.configs:
        if any(trial.state == State.DIVERGED for trial in config.trials):
            losses[config.place] = math.inf
    if len(reading.axes) < 2 or len(losses) < FEWEST_CONFIGS or len(set(losses.values())) < 2:
        return None
    from sklearn.ensemble import RandomForestRegressor  # Slow to import.

    random = np.random.default_rng(0)
    chosen = random.permutation(list(losses))[:MOST_CONFIGS]
    x = np.array([axis.places for axis in reading.axes], dtype=np.float32).T[chosen]
    scores = np.array([losses[place] for place in chosen])
    y = np.searchsorted(np.sort(scores), scores) / len(scores)
    forest = RandomForestRegressor(
        n_estimators=100 if x.size < 5000 else 30,
        min_samples_leaf=1 + len(y) // 300,
        max_features=min(len(reading.axes), 40),
        random_state=0,
    ).fit(x, y)
    harm, total, votes = np.zeros(x.shape[1]), np.zeros(len(y)), np.zeros(len(y))
    for tree, seen in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        unseen = np.setdiff1d(np.arange(len(y)), seen)
        if len(unseen) == 0:
            continue
        predicted = tree.predict(x[unseen], check_input=False)
        total[unseen] += predicted
        votes[unseen] += 1
        error = np.mean((predicted - y[unseen]) ** 2)
        for column in np.flatnonzero(tree.feature_importances_):
            shuffled = x[unseen]
            shuffled[:, column] = random.choice(x[:, column], len(unseen))
            predicted = tree.predict(shuffled, check_input=False)
            harm[column] += np.mean((predicted - y[unseen]) ** 2) - error
    harm = harm.clip(min=0)
    if harm.sum() == 0:
        return None
    error = np.mean((total / votes.clip(min=1) - y) ** 2)
    shares = zip(reading.axes, (harm / harm.sum()).tolist(), strict=True)
    return Importance(sorted(shares, key=lambda pair: -pair[1]), max(0, float(1 - error / y.var())))
