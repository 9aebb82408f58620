"""How a cluster is divided among searches."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rung.backends.tune.sharing import Claim, shares
from rung.backends.tune.sizing import Slot

CORE, CARD, QUARTER = Slot(1, 0), Slot(1, 1), Slot(1, 0.25)


@pytest.mark.parametrize(
    ("claims", "nodes", "expected"),
    [
        ([(CORE, 99)], [Slot(4, 0)] * 2, [8]),
        ([(CORE, 99), (CORE, 99)], [Slot(4, 0)] * 2, [4, 4]),
        ([(CORE, 99), (CORE, 1)], [Slot(4, 0)] * 2, [7, 1]),
        ([(CORE, 99), (Slot(4, 0), 99)], [Slot(4, 0)] * 2, [4, 1]),
        ([(CARD, 99), (QUARTER, 99)], [Slot(32, 4)], [2, 8]),
        ([(CORE, 99), (CARD, 99)], [Slot(32, 4)], [28, 4]),
        ([(CORE, 99), (CARD, 99)], [Slot(8, 0), Slot(2, 2)], [8, 2]),
        ([(Slot(1, 0.6), 99)], [Slot(8, 3)], [3]),
        ([(CARD, 99)], [], [0]),
    ],
)
def test_shares(claims, nodes, expected):
    found = shares({str(n): Claim(*claim) for n, claim in enumerate(claims)}, nodes)
    assert list(found.values()) == expected


@given(
    st.lists(st.integers(1, 40), min_size=1, max_size=6), st.lists(st.integers(0, 16), max_size=5)
)
def test_equal_trials_get_max_min_fair_shares_and_waste_nothing(wants, cores):
    claims = {str(n): Claim(CORE, want) for n, want in enumerate(wants)}
    found = shares(claims, [Slot(count, 0) for count in cores])
    assert sum(found.values()) == min(sum(wants), sum(cores))
    for name, share in found.items():
        assert share == claims[name].workers or share >= max(found.values()) - 1
    assert found == shares(dict(reversed(claims.items())), [Slot(n, 0) for n in reversed(cores)])


def test_a_higher_priority_is_served_first_and_groups_get_whole_ones():
    nodes = [Slot(4, 0)] * 2
    assert shares({"a": Claim(CORE, 99), "b": Claim(CORE, 7, priority=1)}, nodes) == {
        "a": 1,
        "b": 7,
    }
    assert shares({"a": Claim(CORE, 99), "b": Claim(CORE, 99, 3)}, nodes) == {"a": 5, "b": 3}
