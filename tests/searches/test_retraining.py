"""From `rung init` to a registered model, an ensemble and a report."""

import pytest

pytestmark = pytest.mark.xdist_group("retraining")

COUNT_TESTS = """
    def test(self):
        with open("tested", "a") as file:
            print(self.config["seed"], file=file)
"""


@pytest.fixture(scope="module")
def project(shared_project):
    shared_project.rung("init")
    file = shared_project.path / "trainable.py"
    signature = "\n    def test(self) -> dict[str, float]:\n"
    file.write_text(file.read_text().replace(signature, COUNT_TESTS))
    shared_project.rung("run", "search.yaml", "trials=4", "epochs=3", "concurrency=1")
    assert shared_project.lines("tested") == []
    return shared_project


@pytest.fixture(scope="module")
def retrained(project):
    words = ["--top", 2, "--seeds", 3, "--epochs", 2, "--register", "rings"]
    return project.json("retrain", "search", *words)


@pytest.fixture(scope="module")
def ensemble(project, retrained):
    goals = "metric=[{name: val_loss, goal: minimize}, {name: val_accuracy, goal: maximize}]"
    project.rung("run", "search.yaml", "name=other", goals, "trials=1", "epochs=2", "concurrency=1")
    return project.json("ensemble", "other", retrained["id"], "--top", 1, "--all-data")


def test_finalists_are_chosen_on_validation_and_only_the_chosen_is_tested(project, retrained):
    first, second = (finalist["validation"] for finalist in retrained["finalists"])
    assert first["mean"] >= second["mean"]
    assert (first["count"], retrained["test"]["test_accuracy"]["count"]) == (3, 3)
    assert retrained["within_noise"] in (True, False)
    assert sorted(project.lines("tested")[:3]) == ["1", "2", "3"]
    assert {trial["epochs"] for trial in project.trials(retrained["id"])} == {2}


def test_an_ensemble_of_searches_with_other_goals_is_retrained_on_all_the_data(project, ensemble):
    assert sum(member["weight"] for member in ensemble["members"]) == pytest.approx(1)
    assert sum(map(sum, ensemble["confusion"])) == 500
    assert ensemble["best_member_test"].keys() == ensemble["test"].keys()
    trials = project.trials(ensemble["id"])
    assert [t["params"].get("all_data", False) for t in trials] == [False, False, True, True]


def test_the_models_load_in_a_process_that_has_neither_rung_nor_the_code(project, ensemble):
    said = project.python(f"""
        import os, sys, numpy, mlflow
        sys.modules["rung"] = sys.modules["trainable"] = None
        mlflow.set_tracking_uri(f"sqlite:///{{os.getcwd()}}/mlflow.db")
        for uri in ("models:/rings/1", {ensemble["model_uri"]!r}):
            model = mlflow.pyfunc.load_model(uri)
            points = numpy.array([[0, 0], [3, 3]], dtype="float32")
            print(model.predict(points).argmax(1), model.metadata.signature is not None)
    """)
    assert said.splitlines() == ["[0 2] True"] * 2


def test_the_report_covers_what_was_derived_and_is_attached(project, retrained, ensemble):
    page = (project.path / project.json("report", "search")["file"]).read_text()
    assert retrained["id"] in page
    assert ensemble["id"] in page
    files = project.mlflow().list_artifacts(project.json("status", "search")["run_id"])
    assert "report.html" in [file.path for file in files]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["retrain", "search", "lrr=1"], "did you mean `lr`?"),
        (["retrain", "search", "--trial", 99], "has no trial 99"),
        (["retrain", "serch"], "did you mean `search`?"),
        (["retrain", "search", "--register", "it's"], "is not a name"),
        (["ensemble", "search", "--top", 1], "needs two members"),
        (["resume", "search", "--trials", 2], "has 4 already"),
        (["init"], "exists already"),
    ],
)
def test_a_wrong_request_is_refused(project, words, message):
    assert message in project.rung(*words, code=2)


def test_a_regression_that_ignores_its_seed_is_retrained_with_notes(project):
    code = """
        class train:
            def __init__(self, config): self.x = config["x"]
            def step(self): return {"score": self.x}
            def state_dict(self): return {}
            def load_state_dict(self, state): pass
            def test(self): return {"test_score": self.x}
            def predict(self, split): return [0.5, 1.5], [0.4, 1.4]
    """
    project.spec(code, method="grid", epochs=1, parameters={"x": {"values": [1, 2]}})
    project.rung("run", "s.yaml")
    outcome = project.json("retrain", "s", "--top", 2, "--seeds", 2)
    assert (outcome["test"]["test_score"]["mean"], outcome["within_noise"]) == (2, None)
    assert "should return [N, classes] probabilities" in outcome["notes"][1]
    assert "Every seed gave the same score" in outcome["notes"][2]
