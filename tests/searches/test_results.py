"""One meaning of best, and awkward names and values, from the trainable to MLflow and back."""

import csv
import io
import json

import pyarrow.parquet
import pytest
import torch

pytestmark = pytest.mark.xdist_group("results")

CODE = """
    import json, numpy, torch
    from helper import CURVES

    class train:
        def __init__(self, config):
            self.config, self.epoch = config, 0
            assert open(config["data"]).read() == "rows"
            print(json.dumps(config["choice"]))

        def step(self):
            self.epoch += 1
            score = CURVES[json.dumps(self.config["choice"])][self.epoch - 1]
            return {
                "score": torch.tensor(score, dtype=torch.float64), "acc@1": numpy.float32(1),
                "acc#1": 2, "../up": 3, "nested": {"a": 4}, "note": "text", "many": [1, 2],
            }

        def state_dict(self):
            return {"epoch": self.epoch}

        def load_state_dict(self, state):
            self.epoch = state["epoch"]
"""
CURVES = {
    "[1, 2]": [0.7, 0.9, 0.6],
    "null": [0.7, 0.75, 0.8],
    "true": [0.1, 0.1, 0.1],
    '"=1+1"': [0.0, 0.0, 0.0],
}
CHOICES = [json.loads(text) for text in CURVES]


@pytest.fixture(scope="module")
def project(shared_project):
    parameters = {f"p{index}": index for index in range(150)}
    parameters |= {"long": "x" * 7000, "data": "./rows.txt", "choice": {"values": CHOICES}}
    shared_project.write("helper.py", f"CURVES = {CURVES!r}")
    shared_project.write("rows.txt", "rows")
    shared_project.spec(CODE, trials=30, early_stopping="none", parameters=parameters)
    shared_project.said = shared_project.rung("run", "s.yaml")
    return shared_project


def test_a_small_space_is_exhausted_without_repeats(project):
    assert "space exhausted" in project.said
    assert sorted(json.dumps(t["params"]["choice"]) for t in project.trials()) == sorted(CURVES)


def test_the_best_epoch_wins_and_its_checkpoint_is_in_mlflow(project):
    best = project.json("best", "s")
    assert (best["params"]["choice"], best["score"], best["best_epoch"]) == ([1, 2], 0.9, 2)
    assert best == project.json("trials", "s")[0]
    file = project.mlflow().download_artifacts(best["run_id"], "checkpoint/state.pt")
    assert torch.load(file, weights_only=True) == {"epoch": 2}
    assert project.runs()[0].data.tags["rung.best_run"] == best["run_id"]


def test_a_tie_goes_to_the_earlier_epoch(project):
    assert {t["best_epoch"] for t in project.trials() if t["score"] <= 0.1} == {1}


def test_everything_is_logged_without_collisions(project):
    project.assert_mirrored()
    run = project.mlflow().get_run(project.json("best", "s")["run_id"])
    metrics = {k: v for k, v in run.data.metrics.items() if "score" not in k}
    assert sorted(metrics.values()) == [1, 2, 3, 4]
    assert run.data.params["p149"] == "149"
    config = project.mlflow().download_artifacts(run.info.run_id, "config.json")
    assert json.loads((project.path / config).read_text())["long"] == "x" * 7000


def test_exports_agree_and_keep_formulas_as_text(project):
    rows = list(csv.DictReader(io.StringIO(project.rung("trials", "s", "--csv"))))
    assert [row["params.choice"] for row in rows] == ["[1, 2]", "", "true", "'=1+1"]
    project.rung("trials", "s", "-o", "t.parquet")
    table = pyarrow.parquet.read_table(project.path / "t.parquet")
    assert table["score"].to_pylist() == [float(row["score"]) for row in rows] == [0.9, 0.8, 0.1, 0]


def test_retraining_from_another_folder_finds_code_data_and_types(project, tmp_path):
    project.env["RUNG_HOME"] = str(project.path)
    outcome = project.json("retrain", "s", cwd=tmp_path)
    assert outcome["params"]["choice"] == [1, 2]
    assert outcome["params"]["seed"] != 0
    assert project.rung("logs", outcome["id"], "--trial", 0) == "[1, 2]\n"
    assert list(tmp_path.iterdir()) == []


def test_a_retraining_that_collapses_fails(project):
    said = project.rung("retrain", "s", "choice=true", code=1)
    assert "it reached score 0.1, far from the 0.9" in said
    assert "--force" in said
