import pytest

from rung.results.collapse import LIMIT, collapse, collapse_limit
from rung.spec.goal import Metric
from rung.trial import Report, Score, Trial

ACCURACY = Metric(name="val_accuracy", goal="maximize")
LOSS = Metric(name="val_loss", goal="minimize")


def judged(metric, searched, reached=None, test=None):
    def score(value):
        return Score(0, (metric.loss(value),))

    curve = [Report(epoch, 0, {}, score(value)) for epoch, value in enumerate(searched, 1)]
    limit = collapse_limit(metric, curve, [metric.loss(searched[0])])
    trial = Trial(0, {}, source={LIMIT: limit, "score": searched[-1]})
    trial.score = None if reached is None else score(reached)
    return collapse(metric, [trial], test or {})


@pytest.mark.parametrize(
    ("metric", "searched", "sound", "collapsed"),
    [
        (ACCURACY, [0.4, 0.85], 0.75, 0.1),
        (ACCURACY, [0.97, 0.98], 0.93, 0.5),
        (ACCURACY, [0.52, 0.62], 0.58, 0.5),
        (ACCURACY, [-900, -200], -350, -1000),
        (LOSS, [1.6, 0.6], 0.8, 1205),
        (LOSS, [1.9, 1.3], 1.5, 2.3),
        (LOSS, [4, 1e-6], 1e-3, 3),
    ],
)
def test_noise_passes_and_chance_does_not(metric, searched, sound, collapsed):
    assert judged(metric, searched, sound) is None
    assert f"{collapsed:g}" in judged(metric, searched, collapsed)


def test_without_validation_data_the_matching_test_metric_decides():
    assert judged(ACCURACY, [0.4, 0.85], test={"test_loss": 0.1, "test_accuracy": 0.8}) is None
    assert judged(ACCURACY, [0.4, 0.85], test={"f1": 0.1}) is None
    assert "test/accuracy 0.1" in judged(ACCURACY, [0.4, 0.85], test={"test/accuracy": 0.1})
    assert judged(LOSS, [2, 0.5], test={"loss": float("nan")})
