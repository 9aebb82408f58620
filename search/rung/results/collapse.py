"""Whether a model that was trained again came out far worse than the trial that it repeats."""

import re
import statistics
from collections.abc import Mapping, Sequence

from rung.spec.goal import Metric
from rung.trial import Report, Trial

LIMIT = "collapse_limit"
"""The key, in a trial's `source`, of the worst score that still counts as the same model."""
_SHARE_OF_GAIN = 0.5
_SHARE_OF_SCORE = {"maximize": 0.15, "minimize": 0.5}
"""A search's trials may all start close to its best, so that half the gain is only noise."""
_SPLIT = re.compile(r"(?<![a-z])(val|valid|validation|eval|dev|test)(?![a-z])|[\W_]+")


def collapse_limit(
    metric: Metric, curve: Sequence[Report], first_losses: Sequence[float]
) -> float | None:
    """Half way back from the curve's best to where the search's trials start, or further.

    `first_losses` has the first score of each trial of the search, as a loss.
    """
    if not (scores := [report.score for report in curve if report.score]):
        return None
    best = min(scores).losses[0]
    start = max(scores[0].losses[0], statistics.median(first_losses))
    room = max(_SHARE_OF_GAIN * (start - best), _SHARE_OF_SCORE[metric.goal] * abs(best))
    return metric.loss(best + room)


def collapse(metric: Metric, trials: Sequence[Trial], test: Mapping[str, float]) -> str | None:
    """Says how the model of these trials fell short, if it did.

    One trial is judged on validation data. An ensemble, and a model that trained on all the data,
    are judged on the test metric that answers to the objective.
    """
    limits = [t.source[LIMIT] for t in trials if t.source and t.source.get(LIMIT) is not None]
    if len(trials) == 1 and trials[0].score:
        name, value = metric.name, metric.loss(trials[0].score.losses[0])
    else:
        name = next((name for name in test if _stem(name) == _stem(metric.name)), "")
        value = test.get(name, 0)
    if not (limits and name) or metric.loss(value) <= max(map(metric.loss, limits)):
        return None
    scores = [t.source["score"] for t in trials if t.source and "score" in t.source]
    expected = min(scores, key=metric.loss)
    return f"it reached {name} {value:.5g}, far from the {expected:.5g} of the trial it comes from"


def _stem(name: str) -> str:
    return _SPLIT.sub("", name.lower())
