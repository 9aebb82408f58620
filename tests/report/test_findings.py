import math
import random

import pytest

from report import records
from report.records import learning, spec_of
from rung.report import shapes
from rung.report.findings import findings
from rung.report.pairs import Pair, pairs
from rung.report.reading import Reading
from rung.spec.goal import Metric
from rung.trial import State, Trial


def findings_in(search):
    return findings(Reading(search))


def of_one(path, curve, **fields):
    return findings_in(records.write(path / "s", spec_of({}, **fields), [(Trial(0, {}), curve)]))


def test_a_grid_names_what_overfits_is_slow_and_never_learns(tmp_path):
    assert findings_in(records.dropout_grid(tmp_path / "s")) == [
        "Overfitting, with validation getting worse as training improves: "
        "lr 0.001, dropout 0.3 (from epoch 12).",
        "Still improving at the end: every config with lr 0.0001.",
        "Hardly learned at all: every config with lr 0.01.",
    ]


def test_a_settled_curve_has_nothing_to_say(tmp_path):
    assert of_one(tmp_path, learning(0.9, 30)) == []


def test_the_winner_overfits_from_its_lowest_validation_loss(tmp_path):
    (finding,) = of_one(tmp_path, learning(0.9, 40, turn=10))
    assert "overfits from epoch 10: val_loss went from" in finding


def test_overfitting_is_found_under_any_names(tmp_path):
    curve = [{"mse/train": 1 / e, "mse/valid": 1 + (e - 6) ** 2 / 50} for e in range(1, 21)]
    (finding,) = of_one(tmp_path, curve, metric={"name": "mse/valid", "goal": "minimize"})
    assert "overfits from epoch 6" in finding


def test_without_a_training_curve_a_turn_is_not_called_overfitting(tmp_path):
    curve = [{"val_accuracy": 0.9 - (e - 6) ** 2 / 500} for e in range(1, 21)]
    (finding,) = of_one(tmp_path, curve)
    assert "got worse after epoch 6" in finding


def test_the_winner_was_still_improving(tmp_path):
    (finding,) = of_one(tmp_path, learning(0.9, 10, pace=8))
    assert "still improving at its last epoch" in finding
    assert "more than 10 may help" in finding


@pytest.mark.parametrize(
    "accuracies",
    [
        [0.5, 0.7],
        [0.3, 0.6, 0.8, 0.88, 0.91, 0.92, 0.925, 0.928, 0.93],
        [0.5, 0.8, 0.7, 0.85, 0.75, 0.86, 0.8, 0.84, 0.88],
    ],
    ids=["short", "slowing", "noisy"],
)
def test_a_winner_at_its_best_in_its_last_epoch_was_still_improving(tmp_path, accuracies):
    (finding,) = of_one(tmp_path, [{"val_accuracy": value} for value in accuracies])
    assert f"more than {len(accuracies)} may help" in finding


def test_accuracy_may_still_improve_while_the_loss_overfits(tmp_path):
    curve = [e | {"val_accuracy": 0.5 + n / 100} for n, e in enumerate(learning(0.9, 30, turn=9))]
    overfit, improving = of_one(tmp_path, curve)
    assert "overfits" in overfit
    assert "still improving" in improving


def test_heavy_regularisation_is_pointed_out(tmp_path):
    def curve(params, variant, number):
        gap = 1 + params["dropout"] / 2
        epochs = learning(0.9 - params["dropout"] / 10, 30)
        return [epoch | {"train_loss": epoch["val_loss"] * gap} for epoch in epochs]

    spec = spec_of({"dropout": {"values": [0.0, 0.7]}}, method="grid")
    (finding,) = findings_in(records.grid(tmp_path / "s", spec, curve))
    assert finding.endswith("perhaps underfitting: dropout 0.7.")


def test_noise_alone_is_rarely_a_finding():
    rng, metric, found = random.Random(0), Metric(name="val_loss", goal="minimize"), 0
    for _ in range(300):
        epochs = range(1, rng.randint(15, 100))
        curve = {
            "val_loss": [(e, 0.5 + math.exp(-e) + rng.gauss(0, 0.03)) for e in epochs],
            "train_loss": [(e, 1 / e) for e in epochs],
        }
        found += bool(shapes.turn(curve, metric) or shapes.late_gain(curve, metric))
    assert found < 30


@pytest.mark.parametrize(
    ("domain", "values", "edge"),
    [
        ({"min": 1e-5, "max": 1e-1, "log": True}, [1.2e-5, 1e-3, 1e-2], "lower"),
        ({"min": 1e-5, "max": 1e-1, "log": True}, [1e-4, 1e-3, 1e-2], None),
        ({"min": 2, "max": 9, "step": 2}, [8, 4, 2], "upper"),
        ({"values": [64, 256, 128]}, [256, 64, 128], "upper"),
        ({"values": [64, 256, 128]}, [128, 64, 256], None),
        ({"min": 0.0, "max": 0.5}, [0.0, 0.2, 0.4], None),
        ({"values": ["a", "b", "c"]}, ["a", "b", "c"], None),
    ],
)
def test_a_best_value_at_the_edge(tmp_path, domain, values, edge):
    trials = [(Trial(n, {"x": x}), [{"val_accuracy": 0.9 - n / 10}]) for n, x in enumerate(values)]
    found = findings_in(records.write(tmp_path / "s", spec_of({"x": domain}), trials))
    assert [f"at the {edge} edge" in finding for finding in found] == ([True] if edge else [])


def test_diverged_and_failed_trials(tmp_path):
    trials = [
        (Trial(n, {"lr": lr}), [{"val_accuracy": math.nan}]) for n, lr in enumerate([3, 5, 9])
    ]
    trials.append((Trial(3, {"lr": 1}, state=State.FAILED, error="Traceback\nOSError: full\n"), []))
    search = records.write(tmp_path / "s", spec_of({"lr": {"min": 1, "max": 9}}), trials)
    assert findings_in(search) == [
        "3 trials diverged: every config with lr 3 or more.",
        "1 of 4 trials failed with “OSError: full”.",
    ]


def test_what_a_constraint_cost(tmp_path):
    trials = [(Trial(n, {}), [{"val_accuracy": 0.8 + n / 10, "ms": 4 + n * 2}]) for n in range(2)]
    search = records.write(tmp_path / "s", spec_of({}, constraints="ms <= 5"), trials)
    assert findings_in(search) == [
        "1 of 2 configs missed ms <= 5; otherwise trial 1 would lead, at 0.9000."
    ]


def test_each_missed_constraint_is_named_when_nothing_can_win(tmp_path):
    trials = [(Trial(n, {}), [{"val_accuracy": 0.8, "ms": 9 - n}]) for n in range(2)]
    spec = spec_of({}, constraints=["ms <= 5", "ms > 0", "mb < 9"])
    assert findings_in(records.write(tmp_path / "s", spec, trials)) == [
        "2 of 2 configs missed ms <= 5; the nearest had 8.000.",
        "2 of 2 configs missed mb < 9, as they reported no mb.",
    ]


def test_variants_are_judged_seed_by_seed(tmp_path):
    """The seeds differ by far more than the variants do."""
    gaps = {"baseline": [0] * 3, "up": [10, 11, 9], "down": [-9, -10, -11], "odd": [9, -8, 2]}
    spec = spec_of({}, variants={name: {name: 1} for name in list(gaps)[1:]}, repeats=3)
    search = records.grid(
        tmp_path / "s",
        spec,
        lambda p, name, _: [{"val_accuracy": 0.5 + p["seed"] / 10 + gaps[name][p["seed"]] / 1000}],
    )
    assert findings_in(search) == [
        "Better than the baseline, by more than the noise between seeds: “up” (+0.0100).",
        "Worse than the baseline, by more than the noise between seeds: “down” (-0.0100).",
        "No different from the baseline, within the noise between seeds: “odd” (+0.0010).",
        "The lead of “up” over “odd” is within the noise between seeds.",
    ]


def test_one_seed_gives_no_verdict(tmp_path):
    (finding,) = findings_in(records.ablation(tmp_path / "s", repeats=1))
    assert "may be noise; `repeats: 3`" in finding


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["train_x", "val_x"], [Pair("x", "val_x", "train_x")]),
        (["x", "val_x"], [Pair("x", "val_x", "x")]),
        (["train_x", "x"], [Pair("x", "x", "train_x")]),
        (["Loss/Train", "Loss/Test"], [Pair("Loss", "Loss/Test", "Loss/Train")]),
        (["x", "val_x", "train_x"], [Pair("x", "val_x", "train_x"), Pair("x", "x")]),
        (["val_x", "test_x"], [Pair("val_x", "val_x"), Pair("test_x", "test_x")]),
        (["value", "train_x"], [Pair("value", "value"), Pair("train_x", "train_x")]),
    ],
)
def test_pairing(names, expected):
    assert pairs(names) == expected
