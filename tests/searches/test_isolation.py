"""Trials on real workers: their own MLflow calls, and how they are spread."""

X = {"x": {"min": 0.0, "max": 1.0}}


def test_the_users_own_logging_lands_in_the_trials_run(project):
    code = """
        import mlflow
        mlflow.set_experiment("mine")

        def train(config):
            if config["x"] == 1:
                with mlflow.start_run():
                    mlflow.log_metric("own", config["x"])
            else:
                mlflow.log_metric("own", config["x"])
            mlflow.log_param("x", "changed, which MLflow refuses")
            yield {"score": 0}
            mlflow.log_text("hello", "note.txt")
    """
    project.spec(code, method="grid", parameters={"x": {"values": [0, 1, 2]}})
    project.rung("run", "s.yaml")
    project.assert_mirrored()
    client = project.mlflow()
    for trial in project.trials():
        assert client.get_run(trial["run_id"]).data.metrics["own"] == trial["params"]["x"]
        assert "note.txt" in [file.path for file in client.list_artifacts(trial["run_id"])]
    assert len(client.search_runs([e.experiment_id for e in client.search_experiments()])) == 4
    assert not list(project.path.rglob("mlruns"))
    assert len(list(project.path.rglob("mlflow.db"))) == 1


def test_short_legs_are_spread_over_the_workers(project):
    code = """
        import os, pathlib, time

        def train(config):
            pathlib.Path(f"worker-{os.getpid()}").touch()
            while len(list(pathlib.Path().glob("worker-*"))) < 2:
                time.sleep(0.05)
            yield {"score": config["x"], "pid": os.getpid()}
    """
    keys = {"method": "random", "trials": 60, "concurrency": 2, "reuse_process": True}
    project.spec(code, parameters=X, **keys)
    project.rung("run", "s.yaml")
    pids = [trial["metrics"]["pid"] for trial in project.trials()]
    assert len(set(pids)) == 2
    assert min(map(pids.count, pids)) >= 5


def test_a_file_in_a_package_under_an_awkward_path(project):
    folder = "a b é #1 100%25?x"
    project.write(f"{folder}/pkg/__init__.py", "")
    project.write(f"{folder}/pkg/util.py", "SCORE = 7")
    project.write(f"{folder}/search.py", "raise SystemExit('this must hide nothing of Rung')")
    code = "from ..util import SCORE\ndef train(c): yield {'score': SCORE}"
    project.write(f"{folder}/pkg/nets/__init__.py", "")
    project.write(f"{folder}/pkg/nets/net.py", code)
    project.spec(name=f"{folder}/conf/s", trainable="../pkg/nets/net.py:train", parameters={})
    before = set(project.path.iterdir())
    project.rung("run", "conf/s.yaml", cwd=project.path / folder)
    assert project.json("best", "s", cwd=project.path / folder)["score"] == 7
    assert project.json("status", "s", cwd=project.path / folder)["mirror_behind"] == 0
    assert set(project.path.iterdir()) == before
