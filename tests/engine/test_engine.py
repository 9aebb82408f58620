import random
import tempfile
from collections import namedtuple
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.simulation import Simulation, falling
from rung.backends.simulated import Epoch
from rung.engine import failures, shelf
from rung.worker.protocol import Ending, Fault, Offer

FORMS = [Offer.STATE, Offer.WEIGHTS]


def progress(simulation):
    return [(trial.params, trial.state, trial.epochs) for trial in simulation.trials]


def test_code_that_parks_is_scheduled_just_as_code_that_resumes(tmp_path):
    resumed, parked = (Simulation(tmp_path / offer.name, offer=offer).run() for offer in FORMS)
    assert progress(parked) == progress(resumed)
    assert {trial.state for trial in parked.trials} == {"completed", "stopped"}
    assert set(parked.begun.values()) == set(resumed.begun.values()) == {1}
    parked.assert_whole()


@pytest.mark.parametrize("most", [0, 2])
def test_a_dropped_trial_is_trained_again_and_that_is_counted(tmp_path, most):
    search = Simulation(tmp_path, offer=Offer.WEIGHTS, max_parked=most, trials=40)
    waiting = []
    search.run(lambda: waiting.append(len(search.engine._parked)))
    search.assert_whole()
    assert max(waiting) == most
    again = search.begun.total() - sum(trial.epochs for trial in search.trials)
    assert sum(trial.repeated for trial in search.trials) == again
    assert again > 0 or most


def test_a_parked_trial_goes_on_only_on_its_own_node(tmp_path):
    search, nodes = Simulation(tmp_path, offer=Offer.WEIGHTS, nodes="abc", trials=40), {}

    def look():
        for leg, process in search.backend.processes.items():
            if process.worker:
                assert nodes.setdefault(leg, process.worker.node) == process.worker.node

    search.run(look).assert_whole()
    assert set(search.begun.values()) == {1}


@settings(max_examples=40)
@given(
    st.integers(0, 10**6),
    st.sampled_from(FORMS),
    st.sampled_from([0, 2, None]),
    st.sampled_from([1, None]),
)
def test_any_run_of_kills_and_resumes_loses_and_doubles_nothing(seed, offer, parked, kept):
    chance, keys = random.Random(seed), {"max_parked": parked, "keep_checkpoints": kept}
    with tempfile.TemporaryDirectory() as folder:
        search = Simulation(
            Path(folder), offer=offer, nodes="aab", save_seconds=0.3, retries=99, seed=seed, **keys
        )
        blows = iter(range(12))

        def strike():
            if chance.random() < 0.08 and next(blows, None) is not None:
                legs = list(search.backend.processes)
                is_driver = not legs or chance.random() < 0.3
                search.restart() if is_driver else search.backend.kill(chance.choice(legs))

        search.run(strike).assert_whole()
        winner = min(search.trials, key=lambda trial: trial.score)
        assert winner.kept_epoch == winner.best_epoch
        assert len(search.checkpoints()) == (kept or 16)


def test_keep_checkpoints_bounds_the_disk_while_the_search_runs(tmp_path):
    search, counts = Simulation(tmp_path, trials=80, keep_checkpoints=2), []
    search.run(lambda: counts.append(len(search.checkpoints()))).assert_whole()
    assert max(counts) <= 2 * 2 + 2 * 2  # The leaders', the paused trials', and two a worker.
    leaders = sorted(search.trials, key=lambda trial: trial.score)[:2]
    assert {t.number for t in search.trials if t.kept_epoch} == {t.number for t in leaders}


def test_a_search_that_would_fill_the_disk_says_so_after_its_first_checkpoint(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(shelf.shutil, "disk_usage", lambda _: namedtuple("Disk", "free")(20))
    search = Simulation(tmp_path)
    while not search.checkpoints():
        assert search.engine.warning is None
        search.backend.step()
    assert "keep_checkpoints=1" in search.engine.warning


def away(search, start, end, fault=Fault.IO):
    def code(leg, epoch):
        if start <= search().backend.now < end:
            return Ending(fault, f"FileNotFoundError: '/data/{leg.trial}.png'")
        return falling(leg, epoch)

    return code


@pytest.mark.parametrize("fault", [Fault.IO, Fault.CODE])
@pytest.mark.parametrize("offer", FORMS)
@pytest.mark.parametrize("start", [3, 11])
def test_a_short_outage_costs_no_trial(tmp_path, offer, start, fault):
    search = Simulation(tmp_path, away(lambda: search, start, start + 20, fault), offer, trials=40)
    search.run().assert_whole()


def test_an_outage_in_the_last_epochs_does_not_cost_the_leader(tmp_path):
    end = Simulation(tmp_path / "unbroken").run().backend.now
    search = Simulation(tmp_path, away(lambda: search, end - 2, end + 5))
    search.run().assert_whole()


def test_a_long_outage_ends_the_search_so_that_it_can_be_resumed(tmp_path):
    end = 10 + 2 * failures.OUTAGE_SECONDS
    search = Simulation(tmp_path, away(lambda: search, 10, end), trials=40)
    search.run()
    state, message = search.engine.result
    assert state == "failed" and "FileNotFoundError" in message and "then resume" in message
    assert "failed" not in {trial.state for trial in search.trials}
    search.backend.now = end
    search.restart()
    search.run().assert_whole()


@pytest.mark.parametrize("fault", [Fault.IO, Fault.CODE])
def test_configs_that_fail_by_themselves_are_not_taken_for_an_outage(tmp_path, fault):
    def code(leg, epoch):
        return Ending(fault, "Error: too wide") if leg.config["x"] > 0.4 else falling(leg, epoch)

    search = Simulation(tmp_path, code, trials=200, start_with=[{"x": 0.2}]).run()
    assert search.engine.result == ("finished", None)
    assert all((t.state == "failed") == (t.params["x"] > 0.4) for t in search.trials)
    assert search.probes <= 4
    assert set((+search.begun).values()) == {1}


def test_a_search_in_which_nothing_works_ends_early(tmp_path):
    search = Simulation(tmp_path, lambda *_: Ending(Fault.CODE, "KeyError: 'typo'")).run()
    assert search.engine.result[0] == "failed" and "KeyError" in search.engine.result[1]
    assert len(search.trials) < 8 and not search.probes


def test_a_trial_that_keeps_dying_fails_after_its_retries(tmp_path):
    def code(leg, epoch):
        return Ending(Fault.KILLED, "segfault") if leg.trial == 1 else falling(leg, epoch)

    search = Simulation(tmp_path, code, retries=2).run()
    assert (search.trials[1].state, search.begun[1, 1]) == ("failed", 3)


def test_a_damaged_checkpoint_is_made_again(tmp_path):
    damaged = set()

    def code(leg, epoch):
        if leg.checkpoint and leg.trial not in damaged:
            damaged.add(leg.trial)
            return Ending(Fault.DAMAGED_CHECKPOINT, "cannot be read")
        return falling(leg, epoch)

    Simulation(tmp_path, code).run().assert_whole()
    assert damaged


def test_time_spent_parked_does_not_count_towards_the_timeout(tmp_path):
    def code(leg, epoch):
        return Epoch({"loss": 0}, 1000) if leg.trial == 3 else falling(leg, epoch)

    search = Simulation(tmp_path, code, Offer.WEIGHTS, trial_timeout=10, trials=40).run()
    assert [trial.number for trial in search.trials if trial.state == "timed_out"] == [3]


def test_only_the_goal_can_make_a_trial_diverge(tmp_path):
    def code(leg, epoch):
        value = float("nan") if leg.trial == 0 else falling(leg, epoch).metrics["loss"]
        return Epoch({"loss": value, "train_loss": float("inf")})

    search = Simulation(tmp_path, code).run()
    assert [trial.number for trial in search.trials if trial.state == "diverged"] == [0]


def test_code_that_ends_at_the_first_rung_is_completed_and_not_stopped(tmp_path):
    def code(leg, epoch):
        return falling(leg, epoch) if epoch == 1 else Ending()

    search = Simulation(tmp_path, code, Offer.WEIGHTS, epochs=None).run()
    assert {(trial.state, trial.epochs) for trial in search.trials} == {("completed", 1)}


def test_a_class_gives_way_when_the_search_must_shrink(tmp_path):
    search = Simulation(tmp_path, early_stopping="none", trials=4)
    while search.backend.now < 3:
        search.backend.step()
    search.backend.capacity = 1
    while search.backend.now < 5:
        search.backend.step()
    assert len(search.backend.processes) == 1
    search.run().assert_whole()
    assert set(search.begun.values()) == {1}
