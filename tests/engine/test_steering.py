"""Changes to a search while it runs, on the simulated backend."""

import pytest

from engine.simulation import Simulation
from rung.errors import InputError
from rung.spec.model import Spec
from rung.worker.protocol import Offer


def steer(simulation, add=(), stop_trials=(), **overrides):
    request = {"overrides": overrides, "add": add, "stop_trials": stop_trials}
    simulation.spec = simulation.engine.steer(request)


def begun(tmp_path, **settings):
    simulation = Simulation(tmp_path, **settings)
    while len(simulation.trials) < 5:
        simulation.backend.step()
    return simulation


@pytest.mark.parametrize("is_killed", [False, True])
def test_an_added_config_is_next_and_trains_in_full(tmp_path, is_killed):
    simulation = begun(tmp_path)
    steer(simulation, add=[{"x": 0.99}], trials=10)
    assert Spec.model_validate(simulation.record.header().spec).trials == 11
    if is_killed:
        simulation.restart()
    simulation.run().assert_whole()
    assert [(t.number, t.epochs) for t in simulation.trials if t.params["x"] == 0.99] == [(5, 9)]


@pytest.mark.parametrize("offer", [Offer.STATE, Offer.NOTHING])
def test_a_stopped_trial_trains_no_more_whatever_it_was_doing(tmp_path, offer):
    simulation = begun(tmp_path, offer=offer)
    before = {t.number: t.epochs for t in simulation.trials if t.state.can_resume}
    steer(simulation, stop_trials=list(before))
    trials = simulation.run().trials
    assert len(before) > 2 and len(trials) == 16
    assert {n: (trials[n].state, trials[n].epochs) for n in before} == {
        number: ("stopped", epochs) for number, epochs in before.items()
    }


def test_a_request_with_a_fault_changes_nothing(tmp_path):
    simulation = begun(tmp_path)
    before = simulation.record.header().spec
    for request, message in [
        ({"epochs": 3}, "only concurrency, priority, trials"),
        ({"trials": 2}, "5 have begun"),
        ({"add": [{"x": 7}]}, "add.x: 7 is outside"),
        ({"add": [simulation.trials[0].params]}, "already"),
        ({"stop_trials": [99], "trials": 30}, "neither running nor paused"),
    ]:
        with pytest.raises(InputError, match=message):
            steer(simulation, **request)
    assert simulation.record.header().spec == before
