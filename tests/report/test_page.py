import math
import random
import subprocess
import sys

import pytest

from report import records
from report.pages import Page
from report.records import ACCURACY, learning, spec_of
from rung.report import wording
from rung.report.page import render
from rung.report.sections import curves
from rung.results.statistics import Estimate
from rung.trial import State, Trial


def page_of(search, derived=()):
    return Page(render(search, derived))


def test_a_grid_opens_with_its_winner_and_shows_every_cell(tmp_path):
    search = records.dropout_grid(tmp_path / "s")
    page = page_of(search)
    score = wording.number(search.best().score)
    assert f"is lr 0.001, dropout 0.5, with val_accuracy {score}" in page.text("answer")
    assert page.column("trial") == [str(trial.number) for trial in search.trials()]
    assert set(page.column("s / epoch")) == {"1.50"}
    heat = page.charts["val_accuracy by lr and dropout"]
    across, down = (heat["layout"][axis]["ticktext"] for axis in ("xaxis", "yaxis"))
    for trial in search.trials():
        row, column = (
            down.index(str(trial.params["dropout"])),
            across.index(str(trial.params["lr"])),
        )
        assert heat["data"][0]["z"][row][column] == pytest.approx(trial.score, rel=1e-5)
    assert len(page.tables["val_accuracy of each config"][1:]) == 9
    drawn = page.widgets["curves"]
    assert len(drawn["shown"]) == 9
    assert [(chart["main"], chart["training"]) for chart in drawn["charts"]] == [
        ("val_accuracy", "train_accuracy"),
        ("val_loss", "train_loss"),
    ]
    expected = [epoch["val_loss"] for epoch in search.curve(4)]
    assert drawn["series"]["4"]["metrics"]["val_loss"]["y"] == pytest.approx(expected, rel=1e-5)


def test_variants_show_their_change_and_repeats_their_interval(tmp_path):
    search = records.ablation(tmp_path / "s")
    page, trials = page_of(search), {trial.variant: trial for trial in search.trials()}
    rows = {row[0]: row[1:] for row in page.tables["Each variant and the baseline"]}
    assert rows["wider"][0] == "widths [64, 128]"
    assert float(rows["no batch norm"][2].split()[0]) == pytest.approx(
        trials["no batch norm"].change, abs=1e-4
    )
    assert [rows[name][3] for name in ("wider", "baseline", "no batch norm")] == [
        "better",
        "",
        "worse",
    ]
    whiskers = page.trace("Mean of 3 seeds", "mean and 95% interval")["error_x"]["array"]
    assert whiskers == pytest.approx([t.over_seeds.margin for t in trials.values()], rel=1e-5)


def test_a_variant_in_a_grid_is_set_beside_the_baseline_in_its_cell(tmp_path):
    spec = spec_of({"x": {"values": [1, 2]}}, variants={"deep": {"depth": 2}})
    scores = [("baseline", 1, 0.9), ("baseline", 2, 0.5), ("deep", 1, 0.6), ("deep", 2, 0.7)]
    trials = [
        (Trial(n, {"x": x, **spec.changes[variant]}, variant), [{"val_accuracy": score}])
        for n, (variant, x, score) in enumerate(scores)
    ]
    table = page_of(records.write(tmp_path / "s", spec, trials)).tables
    deep = table["Each variant and the baseline"][-1]
    assert deep == ["deep, x 2", "depth 2", "0.7000", "+0.2000", "noise unknown"]


def test_time_between_a_stop_and_a_resumption_is_not_counted(tmp_path):
    trials = [(Trial(n, {"x": n}), [{"val_accuracy": n}] * 10) for n in range(3)]
    breaks = [[records.START + 15, records.START + 25]]
    search = records.write(
        tmp_path / "s", spec_of({"x": {"min": 0, "max": 9}}), trials, breaks=breaks
    )
    assert "reached its score after 21.5 seconds" in page_of(search).text("progress")


def test_importance_finds_the_parameter_that_matters(tmp_path):
    page = page_of(records.sampled(tmp_path / "s", trials=80, epochs=3, idle=145))
    assert page.tables["Importance"][1][0] == "lr"
    assert "lr mattered most" in page.text("parameters")
    dimensions = page.charts["Parallel coordinates"]["data"][0]["dimensions"]
    assert [dimensions[0]["label"], dimensions[-1]["label"]] == ["lr", "val_accuracy"]
    assert len(dimensions) < 12


def test_importance_claims_nothing_from_noise(tmp_path):
    spec, rng = spec_of({name: {"min": 0.0, "max": 1.0} for name in "abc"}), random.Random(0)
    trials = [
        (Trial(n, records.draw(spec, rng)), [{"val_accuracy": rng.random()}]) for n in range(60)
    ]
    assert "mattered" not in page_of(records.write(tmp_path / "s", spec, trials)).text("parameters")


def test_stopped_trials_are_marked_in_every_plot(tmp_path):
    def accuracy(p, epoch):
        return p["a"] * (1 - 0.5 / epoch)

    search = records.halved(tmp_path / "s", accuracy, 30, constraints=["b <= 2"])
    page, stopped = page_of(search), search.status().trials["stopped"]
    for title in ("a", "Best score over time", "val_accuracy against b"):
        assert len(page.trace(title, "cut short")["x"]) == stopped
        assert len(page.trace(title, "trained in full")["x"]) == 30 - stopped
    assert page.charts["Parallel coordinates"]["data"][0]["line"]["color"].count(0) == stopped
    assert sum(series["isCut"] for series in page.widgets["curves"]["series"].values()) == stopped


@pytest.mark.parametrize(
    ("estimate", "metric", "text"),
    [
        (Estimate(0.99, 0.03, 2), "val_accuracy", "0.9900 (0.9600 to 1.000)"),
        (Estimate(99.0, 3.0, 2), "eval/top1", "99.00 (96.00 to 100.0)"),
        (Estimate(0.02, 0.03, 2), "dice_loss", "0.0200 (0.0000 to 0.0500)"),
        (Estimate(0.99, 0.03, 2), "val_loss", "0.9900 ± 0.03"),
        (Estimate(10.0, 130.0, 2), "reward", "10.00 ± 130"),
        (Estimate(0.9, 0.0, 3), "val_accuracy", "0.9000"),
        (Estimate(0.9, None, 1), "val_accuracy", "0.9000"),
    ],
)
def test_an_interval_holds_only_possible_values(estimate, metric, text):
    assert wording.estimate(estimate, metric) == text


@pytest.mark.parametrize("size", [2, 9])
def test_a_heat_map_marks_cells_that_were_cut_short(tmp_path, size):
    spec = spec_of({"x": {"min": 1, "max": size}, "y": {"min": 1, "max": 2}}, method="grid")
    trials = [
        (Trial(n, cell, state=State.COMPLETED if n else State.STOPPED), [{"val_accuracy": n / 99}])
        for n, cell in enumerate(spec.space.cells())
    ]
    charts = page_of(records.write(tmp_path / "s", spec, trials)).charts
    heat, *marks = charts["val_accuracy by x and y"]["data"]
    if size == 2:
        assert heat["text"][0][0] == "0.0000 (cut short)"
    else:
        assert (marks[0]["x"], marks[0]["y"]) == ([0], [0])


def test_whiskers_end_at_a_perfect_score(tmp_path):
    search = records.grid(
        tmp_path / "s", spec_of({}, repeats=2), lambda p, *_: [{"val_accuracy": 1 - p["seed"] / 50}]
    )
    whiskers = page_of(search).trace("Mean of 2 seeds", "mean and 95% interval")["error_x"]
    assert whiskers["array"] == [0.01]
    assert whiskers["arrayminus"] == pytest.approx([0.127], abs=1e-3)


def test_tied_classes_are_all_named(tmp_path):
    final = records.final(tmp_path / "s", "retrain", [0.5, 1, 0.5, 0.5, 1], "abcde")
    expected = "weakest on a, c and d (50.0% each), and strongest on b and e (100.0% each)."
    assert expected in page_of(final).text("classes")


def test_fractional_epochs_of_code_that_runs_to_its_own_end(tmp_path):
    epochs = [1 / 3, 2 / 3, 3]
    curve = [
        {"epoch": epoch, "val_accuracy": score}
        for epoch, score in zip(epochs, [0.5, 0.9, 0.8], strict=True)
    ]
    spec = spec_of({}, trainable="train.py:train")
    page = page_of(records.write(tmp_path / "s", spec, [(Trial(0, {}), curve)]))
    assert "at epoch 0.667 of 3" in page.text("answer")
    series = page.widgets["curves"]["series"]["0"]
    assert series["metrics"]["val_accuracy"]["x"] == pytest.approx(epochs, abs=1e-6)
    assert series["best"] == series["metrics"]["val_accuracy"]["x"][1]
    assert [chart["main"] for chart in page.widgets["curves"]["charts"]] == ["val_accuracy"]
    assert "27" not in page.text("details")


def test_objectives_and_constraints(tmp_path):
    metric = [ACCURACY, {"name": "latency_ms", "goal": "minimize"}]
    search = records.sampled(tmp_path / "s", metric=metric, constraints=["latency_ms <= 7"])
    page, title = page_of(search), "val_accuracy against latency_ms"
    front = [str(trial.number) for trial in search.front()]
    assert [row[0] for row in page.tables["The Pareto front"][1:]] == front
    assert len(page.trace(title, "Pareto front")["x"]) == len(front)
    assert min(page.trace(title, "misses a constraint")["x"]) > 7
    assert page.charts[title]["layout"]["shapes"][0]["x0"] == 7
    line = page.trace("Best score over time", "best so far")
    assert line["x"] == sorted(line["x"])
    assert line["y"] == sorted(line["y"])
    assert line["y"][-1] == pytest.approx(search.best().score, rel=1e-5)
    momentum = dict(zip(page.column("optimizer"), page.column("momentum"), strict=True))
    assert momentum["adam"] == "" != momentum["sgd"]
    assert set(page.column("augment.crop")) == {"null", "true", "[2, 4]"}
    assert page.charts["momentum"]["layout"]["xaxis"]["ticktext"][0] == "not used"


def test_final_models_side_by_side(tmp_path):
    unfinished = records.write(tmp_path / "late", spec_of({}), [], kind="retrain", state="running")
    derived = [*records.final_models(tmp_path), unfinished]
    page = page_of(records.ablation(tmp_path / "s", repeats=1), derived)
    assert "test_accuracy 0.8971 ± 0.004" in page.text("answer")
    assert "trial 7 over trial 3 is within the noise" in page.text("answer")
    text = page.text("final-models")
    assert "Changed since demo-retrain: batch_size 128" in text
    assert "test_accuracy 0.9171, against 0.8971 for its best member" in text
    assert "Retraining 2 · late It has no result" in text
    assert len(page.trace("Finalists over seeds", "one seed")["x"]) == 6
    assert page.tables["Members"][1] == ["trial 7", "70.0%", "0.9000"]
    assert ["cat", "79.7%", "77.0%", "-2.7", "81.7%", "+2.0"] in page.tables["Accuracy by class"]
    assert "weakest on cat (79.7%), then dog (82.8%), and strongest on auto" in page.text("classes")
    matrix = page.charts["Confusion matrix: continuation"]["data"][0]
    assert matrix["text"][3][2:6] == ["", "770", "173", "57"]


@pytest.mark.parametrize(
    ("kind", "opening"),
    [
        ("retrain", "Retrained, trial 7"),
        ("continue", "Trained further"),
        ("ensemble", "of 2 models"),
    ],
)
def test_a_derived_run_answers_with_its_own_outcome(tmp_path, kind, opening):
    page = page_of(records.final(tmp_path / "s", kind, [0.5] * 100, map(str, range(100))))
    assert opening in page.text("answer")
    assert page.sections[:2] == ["final-models", "classes"]
    assert len(page.tables["Accuracy by class"]) == 102


@pytest.mark.parametrize(
    ("trials", "state", "expected"),
    [
        ([], "running", "Still running, with 0 of 1 trial begun. There is no winner"),
        ([(Trial(0, {}), [{"val_accuracy": math.nan}])], "finished", "every trial diverged"),
        ([(Trial(0, {}, state=State.FAILED, error="a\nBoom"), [])], "failed", "failed. a Boom"),
        ([(Trial(0, {}), [{"val_accuracy": 0.5}])], "stopped", "reached val_accuracy 0.5000"),
    ],
)
def test_a_search_with_little_to_show_says_so(tmp_path, trials, state, expected):
    search = records.write(tmp_path / "s", spec_of({}), trials, state=state)
    assert expected in page_of(search).text("answer")


def test_one_exploding_loss_does_not_flatten_the_charts(tmp_path):
    spec = spec_of({"x": {"min": 0, "max": 99}}, metric={"name": "loss", "goal": "minimize"})
    trials = [(Trial(n, {"x": n}), [{"loss": 1e30 if n == 5 else 1 + n / 10}]) for n in range(9)]
    page = page_of(records.write(tmp_path / "s", spec, trials))
    low, high = page.charts["Best score over time"]["layout"]["yaxis"]["range"]
    assert low < 1 < 1.8 < high < 2


def test_only_the_best_curves_are_kept_when_there_are_too_many(tmp_path, monkeypatch):
    monkeypatch.setattr(curves, "MOST_VALUES", 8 * 4 * 5)
    trials = [(Trial(n, {"x": n}), learning(0.5 + n / 50, 5)) for n in range(20)]
    page = page_of(records.write(tmp_path / "s", spec_of({"x": {"min": 0, "max": 99}}), trials))
    assert list(page.widgets["curves"]["series"]) == page.column("trial")[:8]
    assert "holds the best 8" in page.text("curves")


def any_search(path, rng):
    domains = [
        {"values": [None, True, 1, [1, 2], "", {"k": 1}]},
        {"values": [0.1, 0.2, -3]},
        {"min": 1, "max": 12},
        {"min": 1, "max": 3, "log": True},
    ]
    method = rng.choice(["grid", "random"])
    if method == "random":
        domains += [{"min": 1e-9, "max": 1e9, "log": True}, {"min": -1.0, "max": 1e-3}]
    space = {f"p{index}": rng.choice(domains) for index in range(rng.randrange(4))}
    if rng.random() < 0.5:
        space |= {"on": {"values": [True, False]}, "g": {"when": {"on": True}, "q": domains[2]}}
    metric = [{"name": name, "goal": rng.choice(["minimize", "maximize"])} for name in "xyz"]
    variants = {"v": {"p0": "other"}} if method == "grid" and rng.random() < 0.5 else {}
    spec = spec_of(
        space,
        method=method,
        metric=metric[: rng.choice([1, 1, 2, 3])],
        constraints=rng.choice([[], ["y < 1"], ["x > 0", "absent < 1"]]),
        repeats=rng.choice([1, 2]),
        variants=variants,
    )
    pool = rng.choice([[0.0], [0.5, 0.7, -2.0, 1e-12], [*range(40), 1e38, math.nan, math.inf]])
    trials = []
    for _ in range(rng.choice([1, 2, 5, 11])):
        params, variant = records.draw(spec, rng), rng.choice(list(spec.changes))
        for seed in range(spec.repeats):
            state = rng.choice([State.COMPLETED] * 12 + list(State))
            entry = Trial(
                len(trials), params | spec.changes[variant] | {"seed": seed}, variant, state
            )
            curve = [
                {
                    n: float(rng.choice(pool))
                    for n in ("x", "y", "z", "train_x")
                    if rng.random() < 0.9
                }
                for _ in range(rng.randrange(9))
            ]
            trials.append((entry, curve))
    return records.write(path, spec, trials, state=rng.choice(["finished", "running", "died"]))


@pytest.mark.parametrize("seed", range(30))
def test_any_search_renders_and_agrees_with_its_leaderboard(tmp_path, seed):
    search = any_search(tmp_path / "s", random.Random(seed))
    page = page_of(search)
    assert page.column("trial") == [str(trial.number) for trial in search.trials()]
    score = search.status().score
    assert ("There is no winner" if score is None else wording.number(score)) in page.text("answer")


def test_it_imports_none_of_the_heavy_libraries():
    heavy = ("optuna", "mlflow", "ray", "torch", "sklearn")
    code = f"import sys, rung.report.page;print([name for name in {heavy} if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
