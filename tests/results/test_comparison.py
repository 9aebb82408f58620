import pytest

from report.records import spec_of, write
from rung.results.best_so_far import best_so_far
from rung.results.comparison import compare
from rung.trial import State, Trial

X = {"x": {"min": 0.0, "max": 1.0}}


def curve(*scores, **more):
    return [{"val_accuracy": score, **more} for score in scores]


def test_the_best_so_far_leaves_out_what_cannot_win_and_ends_at_the_last_epoch(tmp_path):
    trials = [
        (Trial(0, {"x": 0}), curve(0.2, 0.4, 0.3, size=1)),
        (Trial(1, {"x": 1}, state=State.DIVERGED), curve(0.9, size=1)),
        (Trial(2, {"x": 2}), curve(0.8, size=9)),
        (Trial(3, {"x": 3}), curve(0.5, 0.1, size=1)),
    ]
    search = write(tmp_path / "a", spec_of(X, constraints="size < 5"), trials)
    assert best_so_far(search) == [
        (1, 1.5, 0.2, 0),
        (2, 3, 0.4, 0),
        (6, 9, 0.5, 3),
        (7, 10.5, 0.5, 3),
    ]


def test_a_repeated_config_counts_by_its_mean_once_all_seeds_have_ended(tmp_path):
    scores = [0.9, 0.1, 0.6, 0.8]
    trials = [(Trial(n, {"x": n // 2, "seed": n % 2}), curve(s)) for n, s in enumerate(scores)]
    found = best_so_far(write(tmp_path / "a", spec_of(X, repeats=2), trials))
    assert [(best.epochs, best.score) for best in found] == [(2, 0.5), (4, pytest.approx(0.7))]


def test_a_comparison_holds_only_what_differs(tmp_path):
    def search(name, trials, **fields):
        return write(tmp_path / name, spec_of(fields.pop("space", X), **fields), trials)

    a = search("a", [(Trial(0, {"x": 0.5, "y": 1}), curve(0.1, 0.7))], epochs=2)
    b = search(
        "b",
        [(Trial(0, {"x": 0.6, "y": 1}), curve(0.3))],
        space={**X, "y": 1, "z": {**X["x"], "when": {"y": 1}}},
    )
    comparison = compare([a, b])
    assert "when y is 1" in comparison.differences.pop("parameters.z")[1]
    assert comparison.differences == {"epochs": ["2", None], "parameters.y": [None, "1"]}
    assert comparison.winner_params == {"x": ["0.5", "0.6"]}
    assert [(c.label, c.best_within(epochs=1)) for c in comparison.searches] == [
        ("a", 0.1),
        ("b", 0.3),
    ]
    empty = compare([a, search("c", [], metric={"name": "loss", "goal": "minimize"})])
    assert (empty.is_same_goal, empty.searches[1].winner) == (False, None)
