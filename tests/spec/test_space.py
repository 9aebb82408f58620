from hypothesis import given
from hypothesis import strategies as st

from rung.params import identity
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
