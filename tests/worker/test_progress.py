"""The curve is the code's own, and code that was cut short is never `completed`."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rung.worker.progress import MOST_EPOCHS, Progress


def reports(*epochs):
    return [{"epoch": epoch, "score": score} for score, epoch in enumerate(epochs)]


@pytest.mark.parametrize(
    ("yielded", "keys", "state", "curve"),
    [
        (reports(0.5, 1, 1.5, 2), {"epochs": 2}, "completed", {0.5: 0, 1: 1, 1.5: 2, 2: 3}),
        (reports(0, 1), {"epochs": 2}, "completed", {1: 0, 2: 1}),
        (reports(0, 1, 2), {"epochs": 2}, "completed", {1: 0, 2: 1, 3: 2}),
        (reports(0, 1, 2, 3, 4), {"epochs": 2}, "stopped", {1: 0, 2: 1}),
        (reports(1, 2, 3), {"epochs": 2}, "stopped", {1: 0, 2: 1}),
        (reports(1, 1, 2, 2, 2, 3), {"epochs": 3}, "completed", {1: 1, 2: 4, 3: 5}),
        (reports(1, 2, 1, 2), {"epochs": 2}, "completed", {1: 0, 2: 1, 3: 2, 4: 3}),
        (reports(7, 7), {"progress": None}, "completed", {1: 0, 2: 1}),
        ([*reports(1, 2), {"score": 9, "test": 1}], {}, "completed", {1: 0, 2: 1}),
        ([{"score": 1}, {"test": 2}], {"epochs": 1}, "completed", {1: 1}),
        ([{"score": 1}] * 40, {}, "completed", dict.fromkeys(range(1, 41), 1)),
        (
            [{"step": step, "epoch": step / 100, "score": 1} for step in (50, 100)],
            {"progress": "step", "epochs": 1},
            "completed",
            {50: 1, 100: 1},
        ),
    ],
)
def test_reports_stand_where_the_code_says(lab, yielded, keys, state, curve):
    (trial,) = lab.search(f"def train(config): yield from {yielded}", **keys)
    assert (trial.state, lab.curve()) == (state, list(curve.items()))
    assert trial.metrics["score"] == max(curve.values())


def test_endless_code_meets_a_limit_that_names_epochs(lab):
    (trial,) = lab.search("def train(config): yield from iter(lambda: 1, 0)")
    assert (trial.state, trial.epochs) == ("stopped", MOST_EPOCHS)
    assert "set `epochs`" in lab.message


@pytest.mark.parametrize("result", ["config['x']", "{'score': config['x']}"])
def test_a_function_with_one_result_is_never_stopped(lab, result):
    trials = lab.search(
        f"def train(config): return {result}", trials=8, parameters={"x": {"min": 0, "max": 99}}
    )
    assert [(t.state, t.epochs, t.metrics["score"]) for t in trials] == [
        ("completed", 1, trial.params["x"]) for trial in trials
    ]


def test_an_error_after_the_last_epoch_is_shown(lab):
    (trial,) = lab.search("def train(config): yield 1; raise ValueError('not saved')", epochs=1)
    assert trial.state == "failed" and "not saved" in trial.error


@given(
    st.lists(st.none() | st.floats(-2, 50) | st.integers(0, 9)), st.integers(0, 5), st.booleans()
)
def test_positions_are_positive_and_never_fall(values, start, is_restored):
    progress, positions = Progress("epoch", "score", start * is_restored, is_restored), []
    for value in values:
        progress.place({"score": 1} | ({} if value is None else {"epoch": value}))
        positions.append(progress.position)
    assert positions == sorted(positions)
    assert all(position > start * is_restored for position in positions)
