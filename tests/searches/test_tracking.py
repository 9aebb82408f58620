"""MLflow ends up complete, whoever else uses it and whenever it is down."""

import urllib.request
from contextlib import suppress

from harness import eventually, free_port

X = {"x": {"min": 0.0, "max": 1.0}}
CODE = """
    import os, time

    def train(config):
        while os.path.exists("hold") and os.path.exists("begun"):
            time.sleep(0.05)
        open("begun", "w").close()
        for epoch in range(config["epochs"]):
            yield {"score": config["x"] + epoch}, {"epoch": epoch}
"""


def answers(port):
    with suppress(OSError):
        return urllib.request.urlopen(f"http://127.0.0.1:{port}/health").status == 200


def test_two_searches_start_at_once_on_a_new_store_with_the_ui_open(project):
    (project.path / "mlflow.db").unlink()
    project.spec(CODE, trials=5, parameters=X)
    ui = project.start("ui", "--port", port := free_port())
    searches = [project.start("run", "s.yaml", f"name={name}") for name in "ab"]
    for name, process in zip("ab", searches, strict=True):
        project.finish(process)
        assert len(project.trials(name)) == 5
    eventually(lambda: answers(port))
    project.env["MLFLOW_TRACKING_URI"] = f"http://127.0.0.1:{port}"
    for name in "ab":
        project.assert_mirrored(name)
    ui.terminate()
    ui.communicate()


def test_training_outlasts_the_tracking_server_and_resume_sends_the_rest(project):
    port = free_port()
    project.env |= {"MLFLOW_TRACKING_URI": f"http://127.0.0.1:{port}", "RUNG_MIRROR_PATIENCE": "0"}
    project.spec(CODE, trials=5, early_stopping="none", parameters=X)
    project.write("hold", "")
    server, search = project.start("ui", "--port", port), project.start("run", "s.yaml")
    eventually(lambda: (project.path / "begun").exists() and answers(port))
    eventually(lambda: project.trials()[0]["run_id"])
    server.kill()
    server.communicate()
    (project.path / "hold").unlink()
    assert "MLflow is behind" in project.finish(search)[1]
    assert [trial["state"] for trial in project.trials()] == ["completed"] * 5

    project.start("ui", "--port", port)
    eventually(lambda: answers(port))
    project.rung("resume", "s")
    project.assert_mirrored()
    for trial in project.trials():
        assert project.mlflow().list_artifacts(trial["run_id"], "checkpoint")
    assert {file.stat().st_nlink for file in project.path.rglob("state.pt")} == {2}


def test_keeping_the_top_checkpoints_and_deleting(project):
    project.spec(CODE, trials=6, early_stopping="none", keep_checkpoints=2, parameters=X)
    project.rung("run", "s.yaml")
    trials, client = project.json("trials", "s"), project.mlflow()
    kept = [True, True, False, False, False, False]
    assert [bool(trial["checkpoint"]) for trial in trials] == kept
    assert [bool(client.list_artifacts(t["run_id"], "checkpoint")) for t in trials] == kept

    project.rung("delete", "s")
    assert project.json("list") == []
    assert not list(project.path.rglob("state.pt"))
    assert client.get_run(trials[0]["run_id"]).info.lifecycle_stage == "deleted"
