"""A user's folder, in which tests type `rung` commands and read MLflow as a user would."""

import json
import os
import socket
import subprocess
import sys
import textwrap
import time
from contextlib import suppress

import psutil

PATIENCE = 240
"""Seconds after which waiting for anything is a failure."""
MAXIMIZE = {"name": "score", "goal": "maximize"}


def eventually(condition, what="a condition"):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Project:
    def __init__(self, path):
        self.path = path
        own = ("RUNG", "RAY", "MLFLOW")
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(own)}
        self.env |= {"TEST_PROJECT": str(path), "XDG_CACHE_HOME": str(path / ".cache")}
        self.env |= {"CUDA_VISIBLE_DEVICES": "", "COLUMNS": "200"}

    def write(self, name, text):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(textwrap.dedent(text))

    def spec(self, code=None, name="s", **keys):
        """Writes `NAME.yaml`, and `code`, which defines `train`, as its trainable."""
        if code:
            self.write("code_.py", code)
        program = {} if "command" in keys else {"trainable": "code_.py:train"}
        keys = {**program, "metric": MAXIMIZE, "epochs": 3, "concurrency": 1, **keys}
        self.write(f"{name}.yaml", json.dumps(keys))

    def start(self, *words, cwd=None, module="rung"):
        return subprocess.Popen(
            [sys.executable, *(["-m", module] if module else []), *map(str, words)],
            cwd=cwd or self.path,
            env=self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def finish(self, process, code=0):
        out, err = process.communicate()
        assert process.returncode == code, out + err
        return out, err

    def rung(self, *words, code=0, cwd=None):
        """All that the command printed."""
        return "".join(self.finish(self.start(*words, cwd=cwd), code))

    def json(self, *words, cwd=None):
        return json.loads(self.finish(self.start(*words, "--json", cwd=cwd))[0])

    def python(self, code):
        return self.finish(self.start("-c", textwrap.dedent(code), module=None))[0]

    def trials(self, search="s"):
        return sorted(self.json("trials", search), key=lambda trial: trial["number"])

    def lines(self, name):
        file = self.path / name
        return file.read_text().splitlines() if file.exists() else []

    def mlflow(self):
        from mlflow import MlflowClient

        uri = self.env.get("MLFLOW_TRACKING_URI", f"sqlite:///{self.path}/mlflow.db")
        return MlflowClient(uri, uri)

    def runs(self, search="s"):
        """The search's parent run and its children."""
        client, status = self.mlflow(), self.json("status", search)
        parent = client.get_run(status["run_id"])
        query = f"tags.`mlflow.parentRunId` = '{parent.info.run_id}'"
        return parent, client.search_runs([parent.info.experiment_id], query)

    def assert_mirrored(self, search="s"):
        """One closed run for each trial, with every step once."""
        trials, (parent, children) = self.trials(search), self.runs(search)
        runs, client = {run.info.run_id: run for run in children}, self.mlflow()
        assert sorted(runs) == sorted(trial["run_id"] for trial in trials)
        assert all(run.info.status != "RUNNING" for run in [parent, *children])
        for trial in trials:
            assert runs[trial["run_id"]].data.tags["rung.state"] == trial["state"]
            steps = [point.step for point in client.get_metric_history(trial["run_id"], "score")]
            assert sorted(steps) == list(range(1, trial["epochs"] + 1))

    def processes(self):
        """Whatever is still alive of all that was started from here."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("TEST_PROJECT") == str(self.path):
                    found.append(process)
        return found
