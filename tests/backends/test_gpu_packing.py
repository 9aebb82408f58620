import pytest

from rung.backends.tune.gpu_packing import GpuPacking


@pytest.fixture
def packing():
    packing = GpuPacking()
    packing.least = 0.25
    return packing


def test_a_trial_needs_what_it_was_seen_to_take_or_else_what_others_did(packing):
    assert packing.share(0) == 0.25
    for trial, share in enumerate([0.1, 0.4, 0.7]):
        packing.measured(trial, share)
    assert [packing.share(trial) for trial in range(4)] == [0.25, 0.4, 0.7, 0.4]


def test_a_trial_gets_more_of_the_card_until_it_has_had_all(packing):
    assert [(packing.enlarge(0), packing.share(0)) for _ in range(3)] == [
        (True, 0.5), (True, 1), (False, 1)
    ]  # fmt: skip
