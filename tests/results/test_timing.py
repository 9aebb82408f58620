import pytest

from report.records import spec_of
from rung.results.timing import seconds_left
from rung.store.record import Header
from rung.trial import State, Trial

DONE = Trial(0, {}, state=State.COMPLETED, epochs=10, started=1000)
HALF = Trial(1, {}, epochs=5, started=1100)


def left(trials, now, breaks=(), **fields):
    spec = spec_of({"x": {"min": 0.0, "max": 1.0}}, trials=4, early_stopping="none", **fields)
    header = Header("s", "search", 990, {}, [], started=1000, breaks=list(breaks))
    return seconds_left(spec, header, trials, now)


def test_the_pace_so_far_gives_the_time_left_whatever_pauses_there_were():
    assert left([DONE, HALF], 1150, epochs=10) == pytest.approx(250)
    assert left([DONE, HALF], 9150, [[1120, 9120]], epochs=10) == pytest.approx(250)
    assert left([DONE, HALF], 1150, epochs=10, timeout=200.0) == pytest.approx(50)


def test_without_epochs_in_the_spec_it_waits_for_a_trial_to_end():
    assert left([HALF], 1150) is None
    assert left([DONE, HALF], 1150) == pytest.approx(250)
