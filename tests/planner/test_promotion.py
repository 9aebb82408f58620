"""Which trials climb the rungs."""

import math
import random
from itertools import count
from statistics import fmean
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from planner.bench import bowl, make_spec, rebuilt, report, search, slow_starter, steps, winner
from planner.strategies import quick, rough, specs
from rung.planner.planner import Planner
from rung.planner.rungs import Rungs, epoch_range
from rung.trial import Report, Score, State


def planner_with(trials=100, **settings):
    settings = {"early_stopping": {"reduction": 3, "spacing": 2}} | settings
    return Planner(make_spec(method="random", trials=trials, **settings))


def started(planner, trials):
    return [planner.next() for _ in range(trials)]


@pytest.mark.parametrize(
    ("early_stopping", "rungs"),
    [
        ("asha", [1, 2, 4, 8, 16]),
        ({"grace": 3}, [3, 6, 12, 24]),
        ({"reduction": 3}, [1, 3, 9]),
        ({"reduction": 4, "spacing": 2, "grace": 5}, [5, 10, 20]),
        ({"grace": 27}, []),
        ("none", []),
    ],
)
def test_where_the_rungs_stand(early_stopping, rungs):
    spec = make_spec(early_stopping=early_stopping)
    assert Rungs.of(spec) == Rungs.of(spec.model_validate(spec.model_dump()))
    assert list(Rungs.of(spec).epochs) == rungs


def test_a_paused_trial_resumes_once_enough_worse_ones_arrive():
    planner = planner_with()
    first, second, *others = started(planner, 6)
    assert report(planner, first, 0.2) is State.PAUSED
    assert report(planner, second, 0.1) is State.RUNNING
    for trial in others[:-1]:
        assert report(planner, trial, 0.9) is State.PAUSED
    assert planner.next().number == 6
    report(planner, others[-1], 0.9)
    assert planner.next() is first


def test_a_leader_waits_for_a_rival_only_on_the_low_rungs():
    planner = planner_with(early_stopping={"reduction": 2})
    leader, *rivals = started(planner, 4)
    for rival in rivals:
        for _ in range(4):
            report(planner, rival, 0.9)
    states = [report(planner, leader, 1 / (epoch + 1)) for epoch in range(1, 28)]
    assert states == [State.RUNNING] * 26 + [State.COMPLETED]


@quick
@given(specs(), st.integers(1, 5), st.booleans())
def test_the_winner_is_trained_to_the_end(spec, workers, can_pause):
    if len(spec.metric) == 1:
        objective = rough(spec)

        def finite(params, epoch):
            return result if isinstance(result := objective(params, epoch), Score) else 0.5

        best = winner(search(spec, finite, workers=workers, can_pause=can_pause))
        assert (best.state, len(best.curve)) == (State.COMPLETED, spec.epochs)


@quick
@given(specs(), st.integers(1, 4))
def test_verdicts_come_only_at_rungs_and_demand_is_honest(spec, workers):
    planner = Planner(spec)
    for running in steps(planner, rough(spec), workers):
        assert planner.demand() >= len(running)
        for trial in planner.trials:
            if trial.state in (State.PAUSED, State.STOPPED):
                assert trial.epochs in planner.rungs.epochs
    assert planner.demand() == 0


@pytest.mark.parametrize("can_pause", [True, False])
def test_equal_scores_are_cut_too(can_pause):
    trials = search(make_spec(trials=27), lambda *_: 0.5, can_pause=can_pause).trials
    assert trials[0].state is State.COMPLETED
    assert sum(len(trial.curve) for trial in trials) < 27 * 27 / 4


def test_a_diverged_leader_gives_up_its_place():
    planner = planner_with(trials=3)
    first, second, third = started(planner, 3)
    for trial, loss in ((first, 0.1), (second, 0.2), (third, 0.3)):
        report(planner, trial, loss)
    assert planner.next() is None
    assert report(planner, first, math.nan) is State.DIVERGED
    assert planner.next() is second


def test_a_feasible_trial_climbs_before_a_better_infeasible_one():
    planner = planner_with()
    infeasible, feasible = started(planner, 2)
    report(planner, infeasible, Score(0.1, (0.0,)))
    assert report(planner, feasible, Score(0, (5.0,))) is State.RUNNING


def test_the_whole_front_of_two_objectives_climbs():
    planner = planner_with(metric=[{"name": name, "goal": "minimize"} for name in "pq"])
    results = [(5.0, 5.0), (1.0, 4.0), (4.0, 1.0), (2.0, 2.0), (3.0, 3.0)]
    trials = started(planner, 5)
    states = [report(planner, t, Score(0, r)) for t, r in zip(trials, results, strict=True)]
    assert states == [State.PAUSED, *[State.RUNNING] * 3, State.PAUSED]


def test_a_metric_that_comes_every_third_epoch_is_waited_for():
    planner = search(make_spec(trials=20), lambda p, e: None if e % 3 else bowl(p, e))
    assert min(len(trial.curve) for trial in planner.trials) == 3
    assert len(winner(planner).curve) == 27


def test_patience_ends_a_trial_and_a_plateau_the_search():
    spec = make_spec(trials=50, patience=3, plateau=5, early_stopping="none")
    planner = search(spec, lambda _, epoch: abs(epoch - 2.0))
    assert [len(trial.curve) for trial in planner.trials] == [5] * 6
    assert planner.ending == "no progress in 5 trials"


def test_a_trial_that_lost_its_worker_comes_first():
    planner = planner_with()
    _, lost = started(planner, 2)
    planner.requeue(lost)
    assert planner.next() is lost


@pytest.mark.parametrize("trials", [16, 64])
@pytest.mark.parametrize("early_stopping", ["asha", {"reduction": 3}, "none"])
@pytest.mark.parametrize("objective", [bowl, slow_starter])
def test_the_real_cost_lies_in_the_expected_range(trials, early_stopping, objective):
    spec = make_spec(trials=trials, early_stopping=early_stopping)
    least, most = epoch_range(spec)
    assert least <= sum(t.epochs for t in search(spec, objective, workers=4).trials) <= most


@pytest.mark.parametrize("can_pause", [True, False])
@pytest.mark.parametrize("workers", [1, 4])
def test_a_winner_that_starts_slowly_is_found(workers, can_pause):
    specs = (make_spec(seed=seed) for seed in range(3))
    searches = [search(spec, slow_starter, workers=workers, can_pause=can_pause) for spec in specs]
    assert fmean(winner(planner).score.losses[0] for planner in searches) < 0.09


def test_early_epochs_are_trusted_only_where_they_tell():
    def flat(params, epoch):
        return bowl(params, 27) + 0.001 / epoch

    telling, misleading = (search(make_spec(), curve, workers=2) for curve in (flat, slow_starter))
    assert telling.trusted_from == 1 and misleading.trusted_from >= 4
    spent = [sum(trial.epochs for trial in planner.trials) for planner in (telling, misleading)]
    assert spent[0] < 0.6 * spent[1]


def test_no_trial_is_cut_before_its_grace():
    trials = search(make_spec(early_stopping={"grace": 5}), bowl, workers=3).trials
    assert min(trial.epochs for trial in trials) == 5


def search_of_code(spec, epochs, workers=4):
    """Code that cannot pause reports at `epochs(trial)`. Its end is known only afterwards."""
    planner, running, clock = Planner(spec), [], count()
    while running or planner.demand():
        while len(running) < workers and (trial := planner.next()):
            running.append((trial, iter(epochs(trial))))
        for trial, remaining in running:
            if (epoch := next(remaining, None)) is None:
                planner.end(trial, State.COMPLETED)
            else:
                made = Report(epoch, next(clock), {}, Score(0, (bowl(trial.params, epoch + 1),)))
                planner.report(trial, made, is_last=False, can_pause=False)
        running = [entry for entry in running if entry[0].state is State.RUNNING]
    assert rebuilt(spec, planner).rungs == planner.rungs
    return planner


@pytest.mark.parametrize(
    ("limit", "epochs", "rungs"),
    [
        (None, range(1, 101), (1, 2, 4, 8, 16, 32, 64)),
        (None, range(1, 6), (1, 2, 4)),
        (None, range(6), (1, 2, 4)),
        (50, range(1, 6), (1, 2, 4)),
        (None, range(500, 4001, 500), (500, 1000, 2000)),
        (None, [n / 4 for n in range(1, 9)], (0.25, 0.5, 1)),
        (1, [n / 10 for n in range(1, 11)], (0.1, 0.2, 0.4, 0.8)),
    ],
)
def test_the_rungs_follow_what_the_code_reports(limit, epochs, rungs):
    planner = search_of_code(make_spec(trials=20, epochs=limit), lambda _: epochs)
    assert planner.rungs == Rungs(rungs, epochs[-1])
    assert (winner(planner).state, winner(planner).epochs) == (State.COMPLETED, epochs[-1])
    assert sum(trial.state is State.STOPPED for trial in planner.trials) >= 5


@pytest.mark.parametrize("workers", [1, 8])
@pytest.mark.parametrize("early_stopping", ["asha", {"reduction": 3}])
def test_code_with_one_result_is_never_stopped(workers, early_stopping):
    planner = search_of_code(make_spec(early_stopping=early_stopping), lambda _: [1], workers)
    assert {trial.state for trial in planner.trials} == {State.COMPLETED}
    assert planner.trusted_from is None
    assert bowl(winner(planner).params, 1) < 1.001


def test_trials_may_end_at_different_epochs():
    planner = search_of_code(make_spec(), lambda trial: range(1, 3 + trial.number * 7 % 40))
    assert winner(planner).state is State.COMPLETED
    assert planner.rungs.length >= max(trial.epochs for trial in planner.trials)


@quick
@given(st.integers(1, 3), st.integers(2, 5), st.integers(1, 6), st.integers(0, 1000))
def test_stop_mode_agrees_with_ray(grace, reduction, workers, seed):
    from ray.tune.schedulers import ASHAScheduler

    oracle = ASHAScheduler(
        metric="loss", mode="min", max_t=20, grace_period=grace, reduction_factor=reduction
    )
    settings = {"grace": grace, "reduction": reduction, "mode": "stop"}
    planner = planner_with(trials=30, epochs=20, early_stopping=settings)
    luck, running = random.Random(seed), []
    while running or planner.demand():
        if len(running) < workers and (trial := planner.next()):
            running.append(trial)
            oracle.on_trial_add(None, SimpleNamespace(trial_id=trial.number))
            continue
        trial = luck.choice(running)
        loss = (trial.curve[-1].score.losses[0] if trial.curve else 0) - luck.random()
        state = report(planner, trial, loss)
        result = {"loss": loss, "training_iteration": len(trial.curve)}
        verdict = oracle.on_trial_result(None, SimpleNamespace(trial_id=trial.number), result)
        assert (state is State.RUNNING) == (verdict == "CONTINUE")
        if state is not State.RUNNING:
            running.remove(trial)
