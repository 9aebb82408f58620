import pytest

from rung.driver.gpu_packing import GpuPacking


@pytest.fixture
def packing():
    packing = GpuPacking()
    packing.least = 0.25
    return packing


def test_legs_take_turns_by_the_memory_that_trials_were_seen_to_take(packing):
    packing.measured(0, 0.4)
    for trial, ticket in enumerate("abc"):
        packing.join("card", ticket, trial)
    assert [packing.is_waiting(ticket) for ticket in "abc"] == [False, False, True]
    packing.leave("a")
    assert not packing.is_waiting("c")


def test_what_an_idle_worker_keeps_counts_until_it_lets_go(packing):
    packing.hold("card", "idle", 0.2)
    packing.hold("another card", "elsewhere", 0.9)
    packing.measured(0, 0.7)
    packing.join("card", "a", 0)
    assert not (packing.is_waiting("a") or packing.must_let_go("idle"))

    packing.enlarge(0)
    packing.join("card", "a", 0)
    assert packing.is_waiting("a") and packing.must_let_go("idle")
    assert not packing.must_let_go("elsewhere")
    packing.hold("card", "idle", 0)
    assert not packing.is_waiting("a")


def test_a_trial_gets_more_of_the_card_until_it_has_had_all(packing):
    assert [(packing.enlarge(0), packing.share(0)) for _ in range(3)] == [
        (True, 0.5), (True, 1), (False, 1)
    ]  # fmt: skip
