"""Which waiting searches get their turn. `test_up.py` has the queue on a real head."""

from hypothesis import given
from hypothesis import strategies as st

from rung.api.queue import Ticket, admitted
from rung.backends.tune.sizing import Slot


def ticket(name, created=0, priority=0, **resources):
    return Ticket(id=name, created=created, priority=priority, resources=resources)


def test_the_earliest_go_first_while_a_trial_of_each_fits():
    waiting = [ticket("c", 3), ticket("a", 1), ticket("b", 2)]
    assert admitted([ticket("running")], waiting, [Slot(3, 0)]) == ["a", "b"]


def test_an_urgent_search_does_not_wait_for_a_full_cluster():
    waiting = [ticket("plain", 1), ticket("urgent", 2, priority=1)]
    assert admitted([ticket("running")], waiting, [Slot(1, 0)]) == ["urgent"]


def test_one_that_waits_for_gpus_or_for_a_lost_node_holds_up_no_other():
    waiting = [ticket("gpu", 1, gpu=1), ticket("huge", 2, cpu=99), ticket("cpu", 3, gpu=0)]
    assert admitted([ticket("running", gpu=1)], waiting, [Slot(4, 1)]) == ["cpu"]


@given(st.lists(st.integers(1, 4), max_size=20), st.integers(4, 16))
def test_an_idle_cluster_is_filled_and_never_overfilled(sizes, cores):
    waiting = [ticket(str(n), n, cpu=size) for n, size in enumerate(sizes)]
    chosen = admitted([], waiting, [Slot(cores, 0)])
    free = cores - sum(sizes[int(name)] for name in chosen)
    assert free >= 0
    assert all(size > free for n, size in enumerate(sizes) if str(n) not in chosen)
