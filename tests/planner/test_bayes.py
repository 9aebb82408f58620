"""What the model learns. Each test pools a few seeds."""

import math
import random
from itertools import combinations
from statistics import fmean, median

import numpy as np
import pytest

from planner.bench import PLANE, UNIT, bowl, make_spec, report, search, winner
from rung.planner.model.gaussian_process import Kernel, Observations, Posterior
from rung.planner.planner import Planner
from rung.results.pareto import pareto_front
from rung.spec.loading import build_spec
from rung.trial import Report, Score, State, Trial

SEEDS = range(4)


def later_configs(objective, parameters=PLANE, **settings):
    """The second half of the configs of 40-trial searches."""
    specs = (make_spec(parameters, trials=40, seed=s, **{"epochs": 4} | settings) for s in SEEDS)
    searches = [search(spec, objective, workers=2).trials for spec in specs]
    return [trial.params for trials in searches for trial in trials[len(trials) // 2 :]]


def miss(params):
    return math.dist((params["x"], params["y"]), (0.8, 0.3))


@pytest.mark.parametrize("early_stopping", ["asha", {"mode": "stop"}, "none"])
def test_it_beats_random_search(early_stopping):
    def typical_miss(method):
        settings = {"method": method, "trials": 40, "epochs": 4, "early_stopping": early_stopping}
        specs = (make_spec(PLANE | {"idle": UNIT}, seed=s, **settings) for s in SEEDS)
        return fmean(miss(winner(search(spec, bowl, workers=2)).params) for spec in specs)

    assert typical_miss("bayes") < typical_miss("random") / 2


def test_it_reaches_an_optimum_in_a_corner():
    configs = later_configs(lambda p, _: p["x"] - p["y"])
    assert median(p["x"] - p["y"] for p in configs) < -0.85


def test_it_learns_choices_conditions_and_scales():
    parameters = {
        "optimizer": {"values": ["adam", "sgd", "lion"]},
        "momentum": UNIT | {"when": {"optimizer": "sgd"}},
        "lr": {"min": 1e-6, "max": 1.0, "log": True},
        "depth": {"min": 2, "max": 16, "step": 2},
    }

    def objective(p, _):
        own = abs(p["momentum"] - 0.7) if p["optimizer"] == "sgd" else 1.5
        return own + abs(math.log10(p["lr"]) + 4) / 2 + abs(p["depth"] - 12) / 10

    configs = later_configs(objective, parameters)
    assert fmean(p["optimizer"] == "sgd" for p in configs) > 0.7
    assert 3e-5 < median(p["lr"] for p in configs) < 3e-4
    assert median(p["depth"] for p in configs) == 12


def test_it_avoids_where_trials_diverge_even_after_a_good_start():
    def objective(params, epoch):
        if params["x"] > 0.5:
            return -1.0 if epoch == 1 else math.nan
        return (params["y"] - 0.3) ** 2

    configs = later_configs(objective, early_stopping="none")
    assert fmean(p["x"] > 0.5 for p in configs) < 0.15


def test_it_learns_a_constraint():
    configs = later_configs(lambda p, e: Score(max(p["x"] - 0.3, 0), (bowl(p, e),)))
    assert fmean(p["x"] <= 0.3 for p in configs) > 0.55
    assert 0.2 < median(p["x"] for p in configs) <= 0.3


def test_it_spreads_along_the_front_of_two_objectives():
    def objective(p, _):
        off = 3 * abs(p["y"] - 0.8)
        return Score(0, (p["x"] + off, 1 - p["x"] + off))

    metric = [{"name": name, "goal": "minimize"} for name in ("error", "latency")]
    configs = later_configs(objective, metric=metric)
    assert median(abs(p["y"] - 0.8) for p in configs) < 0.07
    front = [configs[i]["x"] for i in pareto_front([objective(p, 1).losses for p in configs])]
    assert min(front) < 0.2 and max(front) > 0.8


def test_it_learns_from_the_mean_over_repeats():
    def objective(params, _):
        return miss(params) + (5 if params["seed"] % 2 else -5) * params["x"]

    assert median(map(miss, later_configs(objective, repeats=2, epochs=1))) < 0.15


def test_parallel_proposals_keep_apart():
    spec = make_spec(trials=100, epochs=1)
    history = search(make_spec(trials=10, epochs=1), bowl).trials
    planner = Planner(spec, history)
    points = [tuple(planner.next().params.values()) for _ in range(6)]
    assert min(math.dist(*pair) for pair in combinations(points, 2)) > 0.03


@pytest.mark.parametrize(
    "parameters",
    [
        PLANE,
        {"x": {"min": -1.0, "max": 2.0}, "y": {"min": 0.0, "max": 3.0}},
        {"x": {"min": 0.6, "max": 1.0}, "y": {"min": 0.01, "max": 1.0, "log": True}},
        PLANE | {"new": {"values": ["a", "b"]}},
    ],
    ids=["same", "widened", "narrowed", "extended"],
)
def test_priors_guide_the_first_trials(parameters):
    priors = search(make_spec(PLANE | {"old": UNIT}, trials=40, epochs=2), bowl).trials

    def best_miss(seed):
        planner = search(make_spec(parameters, trials=4, epochs=2, seed=seed), bowl, priors)
        return miss(winner(planner).params)

    assert fmean(map(best_miss, SEEDS)) < 0.1


def test_priors_that_mislead_are_overruled():
    priors = search(make_spec(trials=30, epochs=1), lambda p, _: p["x"] - p["y"] - 9).trials
    specs = (make_spec(trials=40, epochs=1, seed=seed) for seed in SEEDS)
    assert fmean(miss(winner(search(spec, bowl, priors)).params) for spec in specs) < 0.1


def test_priors_from_another_space_do_no_harm():
    result = {"curve": [Report(1, 0, {}, score := Score(0, (1.0,)))], "score": score, "epochs": 1}
    odd = [{}, {"x": "text"}, {"x": {"a": 1}}, {"x": None, "y": -1}, {"x": 1e200, "y": 0}]
    priors = [Trial(n, p, state=State.COMPLETED, **result) for n, p in enumerate(odd * 2)]
    priors += [Trial(10, {"x": 0.5}), Trial(11, {"x": 0.5}, state=State.FAILED)]
    spec = make_spec({"x": UNIT, "y": {"min": 0.1, "max": 1.0, "log": True}}, trials=30, epochs=1)
    assert miss(winner(search(spec, bowl, priors)).params) < 0.1


@pytest.mark.parametrize("result", [1.0, math.nan, 1e308])
def test_results_that_say_nothing_still_give_new_configs(result):
    planner = Planner(make_spec(trials=20, epochs=1))
    while trial := planner.next():
        report(planner, trial, result)
    assert len({tuple(trial.params.values()) for trial in planner.trials}) == 20


def test_the_likelihoods_gradient_is_right():
    luck = np.random.default_rng(0)
    rows, columns = np.divmod(np.arange(30), 3)
    depth, clock = np.array([0, 0.4, 1]), np.array([0, 0.3, 1.1])
    seen = Observations(luck.random((10, 2))[rows], rows, columns, luck.random(30), depth, clock)

    def likelihood(logs):
        return Posterior(Kernel(np.exp(logs[:2]), *np.exp(logs[2:])), seen).likelihood()

    logs = luck.normal(0, 0.5, 6)
    slopes = [
        (likelihood(logs + step)[0] - likelihood(logs - step)[0]) / 2e-5
        for step in 1e-5 * np.eye(6)
    ]
    np.testing.assert_allclose(np.append(*likelihood(logs)[1:]), slopes, atol=1e-4)


def test_it_learns_where_trials_fail_without_taking_that_for_a_score():
    """The best config that works lies right at the border, so some failures are its price."""
    later = []
    for seed in SEEDS:
        planner = Planner(make_spec(trials=32, epochs=1, seed=seed))
        while trial := planner.next():
            if trial.params["x"] > 0.7:
                planner.end(trial, State.FAILED)
            else:
                report(planner, trial, bowl(trial.params, 1))
        assert miss(winner(planner).params) < 0.14
        later += planner.trials[16:]
    assert fmean(trial.state is State.FAILED for trial in later) < 0.5


def test_it_prefers_cheap_configs_when_they_are_as_good():
    def typical_y(seconds):
        planner = Planner(make_spec(trials=60, epochs=4))
        while trial := planner.next():
            trial.seconds = seconds(trial.params["y"]) * (trial.epochs + 1)
            loss = abs(trial.params["x"] - 0.3) + random.Random(trial.number).gauss(0, 0.1)
            while report(planner, trial, loss) is State.RUNNING:
                trial.seconds += seconds(trial.params["y"])
        return fmean(trial.params["y"] for trial in planner.trials[20:])

    assert typical_y(lambda y: 30**y) + 0.1 < typical_y(lambda y: 30 ** (1 - y))
    assert typical_y(lambda y: 1 + y / 4) == typical_y(lambda y: 1)


def test_flat_ground_is_not_tried_again_and_again():
    keys = {"trainable": "a.py:b", "metric": {"name": "loss", "goal": "minimize"}, "epochs": 1}
    spec = build_spec(keys | {"trials": 14, "parameters": {"x": {"min": 0.0, "max": 1.0}}})
    planner = Planner(spec)
    while trial := planner.next():
        metrics = {"loss": trial.params["x"] // 0.2}
        report = Report(1, trial.number, {}, spec.goal.score(metrics, metrics))
        planner.report(trial, report, is_last=True, can_pause=True)
    assert 1 <= sum(trial.params["x"] < 0.04 for trial in planner.trials) <= 3
