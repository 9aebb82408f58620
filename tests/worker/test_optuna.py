"""Objectives written for Optuna, run as they are."""

import optuna
import pytest

from rung.errors import InputError
from rung.results.search import Search
from rung.results.study import trials_of_study
from rung.spec.loading import build_spec
from rung.trial import State

OWN = {"written_for": "optuna"}
LOSS = {"name": "loss", "goal": "minimize"}


def test_a_conditional_space_is_learnt_and_the_study_agrees(lab):
    trials = lab.search(
        """
        import optuna
        def train(trial):
            kind = trial.suggest_categorical("kind", ["flat", "deep"])
            x = trial.suggest_float("x", -4, 4)
            shape = trial.suggest_categorical("shape", [(1, 2), (3,)])
            assert isinstance(shape, tuple) and trial.suggest_int("one", 1, 1) == 1
            loss = (x - 1) ** 2 + 3
            if kind == "deep":
                top = trial.suggest_int("epochs", 2, 40, step=2)
                loss -= 2 + trial.suggest_int("at.most", 1, top) / 100
            trial.set_user_attr("seen", [trial.number, len(trial.study.trials)])
            return loss
        study = optuna.create_study(storage="sqlite:///old.db", study_name="old")
        study.optimize(train, n_trials=1000)
        """,
        **OWN,
        metric=LOSS,
        trials=24,
    )
    assert [t.state for t in trials] == [State.COMPLETED] * 24
    assert not (lab.path / "old.db").exists()
    for trial in trials:
        assert (
            ("epochs" in trial.params) == ("at" in trial.params) == (trial.params["kind"] == "deep")
        )
        assert trial.params.get("at", {"most": 0})["most"] <= trial.params.get("epochs", 0)
        assert trial.attributes == {"seen": [trial.number, trial.number + 1]}
    search = Search(lab.folder)
    assert search.spec.suggested["epochs"]["when"] == {"kind": ["deep"]}
    best, study = search.best(), search.study(storage := f"sqlite:///{lab.path}/new.db")
    assert best.score < 1.1
    assert (study.best_trial.number, study.best_value) == (best.number, best.score)
    assert study.best_params["x"] == best.params["x"] and study.best_params["one"] == 1
    assert study.best_trial.user_attrs["seen"][0] == best.number
    assert len(search.study(storage).trials) == 24

    spec = build_spec({"trainable": "a.py:b", "metric": LOSS})
    priors = trials_of_study("sqlite:///new.db", spec, lab.path)
    assert [p.score.losses for p in priors] == [t.score.losses for t in trials]
    other = build_spec({"trainable": "a.py:b", "metric": LOSS | {"goal": "maximize"}})
    for reference, message in [
        ("sqlite:///new.db", "is to minimize"),
        ("sqlite:///new.db#x", "#NAME"),
        ("sqlite:///none.db", "no file"),
        ("sqlite:///code_.py", "not a readable"),
    ]:
        with pytest.raises(InputError, match=message):
            trials_of_study(reference, other, lab.path)


def test_reports_are_the_curve_and_the_returned_value_is_the_score(lab):
    trials = lab.search(
        """
        import optuna
        def train(trial):
            x = trial.suggest_float("x", 0, 1)
            if trial.number == 3:
                raise optuna.TrialPruned()
            for step in range(0, 800, 100):
                print(trial.number, step, file=open("steps", "a"))
                trial.report(x + (step == 100), step)
                if trial.should_prune():
                    raise optuna.TrialPruned()
            return x / 2
        """,
        **OWN,
        trials=12,
    )
    done = [t for t in trials if t.state is State.COMPLETED]
    assert 0 < len(done) < 11 and {t.state for t in trials} == {State.COMPLETED, State.STOPPED}
    assert len(set(lab.lines("steps"))) == len(lab.lines("steps")) == sum(t.epochs for t in trials)
    search = Search(lab.folder)
    assert search.best().score == max(t.params["x"] for t in done) / 2
    assert [t.state for t in search.trials()[: len(done)]] == [State.COMPLETED] * len(done)
    study = search.study()
    assert list(study.best_trial.intermediate_values) == list(range(0, 800, 100))
    assert study.trials[3].state is optuna.trial.TrialState.PRUNED


def test_several_objectives_given_values_and_bad_results(lab):
    trials = lab.search(
        """
        def train(trial):
            x, rate = trial.suggest_float("x", 0, 1), trial.suggest_float("rate", 1, 2, log=True)
            trial.set_constraint("far", x - 0.9)
            return {1: x, 2: (x, float("nan"))}.get(trial.number, (x, rate * x))
        """,
        **OWN,
        metric=[{"name": "a", "goal": "maximize"}, {"name": "b", "goal": "minimize"}],
        parameters={"rate": 5},
        start_with=[{"x": 0.95}],
        trials=6,
    )
    assert trials[0].params == {"x": 0.95, "rate": 5} and trials[0].metrics["b"] == 4.75
    assert trials[0].score.violation == pytest.approx(0.05)
    assert "a number for each `metric` of the spec (a, b)" in trials[1].error
    assert trials[2].state is State.DIVERGED
    search = Search(lab.folder)
    assert {t.number for t in search.study().best_trials} == {t.number for t in search.front()}
