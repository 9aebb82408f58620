"""What every method promises: valid configs, none twice, and the same again after a restart."""

import random
from collections import Counter
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from planner.bench import PLANE, bowl, make_spec, rebuilt, search, steps
from planner.strategies import quick, rough, spaces, specs
from rung.params import identity
from rung.planner.model.cube import Cube
from rung.planner.planner import Planner
from rung.spec.grammar import parse_space
from rung.trial import State

SIX = {"optimizer": {"values": ["adam", "sgd"]}, "depth": {"min": 1, "max": 3}}


@quick
@given(specs(), st.integers(1, 5))
def test_configs_are_valid_and_none_comes_twice(spec, workers):
    planner = search(spec, rough(spec), workers=workers)
    configs = [trial.params for trial in planner.trials]
    assert len({identity(params) for params in configs}) == len(configs)
    assert len(configs) == spec.budget * spec.repeats or "no progress" in planner.ending
    assert not any(trial.state.can_resume for trial in planner.trials)
    for params in configs:
        point = spec.space.locate(params)
        redrawn = spec.space.draw(lambda p, point=point: point[p.name])
        assert identity(redrawn) == identity({k: v for k, v in params.items() if k != "seed"})


@quick
@given(spaces(finite=True), st.integers(0, 9))
def test_a_grid_covers_each_cell_once(parameters, seed):
    spec = make_spec(parameters, method="grid", epochs=1, seed=seed)
    planner = search(spec, rough(spec), workers=3)
    assert Counter(identity(t.params) for t in planner.trials) == Counter(
        map(identity, spec.space.cells())
    )
    assert planner.ending is None


@quick
@given(specs(), st.integers(1, 4), st.integers(0, 40), st.booleans())
def test_a_planner_rebuilt_from_its_history_carries_on_the_same(spec, workers, moment, informed):
    objective = rough(spec)
    priors = search(spec.model_copy(update={"seed": 99}), objective).trials if informed else []
    first = Planner(spec, priors=priors)
    running = [[], *islice(steps(first, objective, workers), moment)][-1]
    for trial in sorted(running, key=lambda trial: trial.number):
        first.requeue(trial)
    second = rebuilt(spec, first, priors)
    assert second.demand() == first.demand()
    for planner in (first, second):
        list(steps(planner, objective, workers))
    assert second.trials == first.trials


def test_a_long_search_is_rebuilt_the_same_too():
    spec = make_spec(trials=200, epochs=4)
    planner = Planner(spec)
    for running in steps(planner, bowl):
        if len(planner.trials) > 180 and not running:
            break
    again = rebuilt(spec, planner)
    assert [again.next() for _ in range(5)] == [planner.next() for _ in range(5)]


@pytest.mark.parametrize("method", ["bayes", "random"])
def test_six_configs_and_thirty_trials_exhaust_the_space(method):
    spec = make_spec(SIX, method=method, trials=30)
    planner = search(spec, rough(spec))
    assert (len(planner.trials), planner.ending) == (6, "space exhausted")


@pytest.mark.parametrize("method", ["grid", "random", "bayes"])
def test_the_seed_decides_the_order(method):
    def order(seed):
        planner = Planner(make_spec({"n": {"min": 1, "max": 50}}, method=method, seed=seed))
        return [planner.next().params for _ in range(10)]

    assert order(1) == order(1) != order(2)


def test_planning_leaves_the_global_generators_alone():
    before = random.getstate(), np.random.get_state()[1].tolist()
    search(make_spec(trials=12), bowl)
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before


def test_known_configs_come_first_and_train_in_full():
    known = [{"x": 0.0, "y": 1.0}, {"x": 0.0, "y": 1.0}, {"x": 0.1}]
    first, second, *rest = search(make_spec(start_with=known, trials=12), bowl).trials
    assert first.params == known[0] and second.params["x"] == 0.1
    assert (first.state, second.state) == (State.COMPLETED, State.COMPLETED)
    assert len(rest) == 10


def test_repeats_give_each_config_its_seeds():
    trials = search(make_spec(PLANE, trials=10, repeats=3, seed=5, epochs=1), bowl).trials
    assert [t.params["seed"] for t in trials] == [5, 6, 7] * 10
    assert set(Counter(t.params["x"] for t in trials).values()) == {3}


def test_variants_are_crossed_with_the_grid():
    spec = make_spec(SIX | {"drop": 0}, variants={"dropout": {"drop": 0.5}}, epochs=1)
    trials = search(spec, rough(spec)).trials
    assert Counter((t.variant, t.params["drop"]) for t in trials) == {
        ("baseline", 0): 6,
        ("dropout", 0.5): 6,
    }


def test_random_values_follow_the_scale_and_favour_no_step():
    parameters = {"lr": {"min": 1e-4, "max": 1.0, "log": True}, "n": {"min": 1, "max": 3}}
    planner = Planner(make_spec(parameters, method="random", trials=600))
    configs = [planner.next().params for _ in range(600)]
    assert 250 < sum(params["lr"] < 1e-2 for params in configs) < 350
    assert all(160 < count < 240 for count in Counter(p["n"] for p in configs).values())


@quick
@given(spaces())
def test_the_model_sees_a_candidate_as_the_config_that_it_becomes(parameters):
    cube = Cube(parse_space(parameters))
    if cube.names:
        points = np.random.default_rng(0).random((20, len(cube.names)))
        points[:2] = [[0], [1]]
        expected = [cube.point(cube.config(point)) for point in points]
        np.testing.assert_allclose(cube.snapped(points), expected, atol=1e-9)
