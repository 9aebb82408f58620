"""One contract for every sampler, and what the study is told."""

from copy import deepcopy

import optuna
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from planner.bench import UNIT, bowl, make_spec, steps
from rung.params import identity
from rung.planner.planner import Planner

SPACE = {
    "x": UNIT,
    "y": {"min": 0.01, "max": 1.0, "log": True},
    "n": {"min": 2, "max": 9, "step": 3},
    "kind": {"values": ["a", None]},
    "odd": {"values": [1, True, [2]], "when": {"kind": "a"}},
}


class Watcher(optuna.samplers.RandomSampler):
    def before_trial(self, study, trial):
        Watcher.seen = study.get_trials()[:-1]


SAMPLERS = {
    "rung": {},
    "random": {"method": "random"},
    **{name: {"sampler": name} for name in ("tpe", "gp", "cmaes")},
    "own": {"sampler": "mine.py:Watcher"},
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", SAMPLERS)
def test_configs_are_valid_and_new_and_the_same_after_a_restart(name):
    spec = make_spec(SPACE, trials=14, epochs=1, **SAMPLERS[name])
    own = Watcher if name == "own" else None
    first = Planner(spec, sampler=own)
    for _ in steps(first, bowl):
        if len(first.trials) == 12:
            history = deepcopy(first.trials)
    second = Planner(spec, history, sampler=own)
    list(steps(second, bowl))
    assert second.trials == first.trials
    assert len({identity(trial.params) for trial in first.trials}) == 14
    for trial in first.trials:
        assert len(spec.space.locate(trial.params)) == len(trial.params)
        assert ("odd" in trial.params) == (trial.params["kind"] == "a")


def test_the_study_has_the_true_distributions_and_every_result():
    metric = {"name": "score", "goal": "maximize"}
    spec = make_spec(SPACE, trials=20, epochs=8, metric=metric, sampler="mine.py:Watcher")
    planner = Planner(spec, sampler=Watcher)
    for _ in steps(planner, bowl):
        if len(planner.trials) == 19:
            trials = deepcopy(planner.trials)
    assert {told.state.name for told in Watcher.seen} == {"COMPLETE", "PRUNED"}
    for told, trial in zip(Watcher.seen, trials, strict=True):
        assert told.value == -trial.score.losses[0]
        assert (told.state.name == "COMPLETE") == (trial.epochs == 8)
        assert list(told.intermediate_values) == list(range(1, trial.epochs + 1))
        assert told.params["y"] == trial.params["y"]
    assert told.distributions["y"] == FloatDistribution(0.01, 1, log=True)
    assert told.distributions["n"] == IntDistribution(2, 8, step=3)
    assert told.distributions["kind"] == CategoricalDistribution(["a", None])
