import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rung.params import identity
from rung.spec.fields import FieldError
from rung.spec.grammar import parse_space


def test_nesting_and_conditions():
    space = parse_space(
        {
            "momentum": {"values": [0.5, 0.9], "when": {"optimizer": "sgd"}},
            "optimizer": {"values": ["adam", "sgd"]},
            "augment": {"crop": 4},
        }
    )
    assert list(space.cells()) == [
        {"optimizer": "adam", "augment": {"crop": 4}},
        {"optimizer": "sgd", "augment": {"crop": 4}, "momentum": 0.5},
        {"optimizer": "sgd", "augment": {"crop": 4}, "momentum": 0.9},
    ]


def test_steps_leave_no_floating_point_dust():
    cells = parse_space({"a": {"min": 0.1, "max": 0.4, "step": 0.1}}).cells()
    assert [cell["a"] for cell in cells] == [0.1, 0.2, 0.3, 0.4]


RANGES = st.builds(
    lambda low, width, step: {"min": low, "max": low + width, "step": step},
    st.integers(-5, 5),
    st.integers(0, 3),
    st.sampled_from([1, 2, 0.7]),
)
CHOICES = st.lists(st.sampled_from([None, True, 1, "1", [1], 0.5]), min_size=1, max_size=4)


@given(st.lists(RANGES | CHOICES.map(lambda values: {"values": values}), max_size=3))
def test_cells_are_distinct_counted_and_found_again(domains):
    space = parse_space({f"group.p{index}": domain for index, domain in enumerate(domains)})
    cells = list(space.cells())
    assert len({identity(cell) for cell in cells}) == len(cells) == space.size
    for cell in cells:
        point = space.locate(cell)
        assert identity(space.draw(lambda p, point=point: point[p.name])) == identity(cell)


@given(st.data())
def test_a_space_with_conditions_is_counted_right(data):
    section = {}
    for index in range(data.draw(st.integers(1, 6))):
        values = list(range(data.draw(st.integers(1, 3))))
        deciders = data.draw(st.lists(st.sampled_from(list(section)), max_size=2)) if index else []
        when = {
            name: data.draw(st.lists(st.sampled_from(section[name]["values"]), max_size=2))
            for name in deciders
        }
        section[f"p{index}"] = {"values": values, "when": when}
    space = parse_space(section)
    assert space.size == len(list(space.cells()))


def test_conditions_that_share_nothing_do_not_multiply():
    switches = {f"p{n}": {"values": ["a", "b"], "when": {"on": True}} for n in range(60)}
    below = {f"q{n}": {"min": 1, "max": 9, "when": {f"p{n}": "a"}} for n in range(60)}
    assert parse_space({"on": {"values": [True, False]}, **switches, **below}).size == 10**60 + 1


def test_conditions_that_all_share_parameters_meet_a_limit():
    switches = {f"p{n}": {"values": ["a", "b"]} for n in range(24)}
    pairs = {
        f"q{n}_{m}": {"values": [1, 2], "when": {f"p{n}": "a", f"p{m}": "a"}}
        for n in range(24)
        for m in range(n)
    }
    with pytest.raises(FieldError, match="limit of 200,000 cases"):
        parse_space(switches | pairs)


def test_a_vast_space_is_as_good_as_endless():
    section = {f"p{n}": {"min": 1, "max": 10**9} for n in range(50)}
    assert parse_space({**section, "x": {"min": 0.0, "max": 1.0}}).size == math.inf
