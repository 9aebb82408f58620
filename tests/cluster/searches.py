"""Writing the probes' specs on a machine, steering the probes, and reading what MLflow got."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest

from cluster.machines import Machine
from harness import eventually

PROJECT = Path(__file__).with_name("project")
OFFSET = 100


def write_spec(machine: Machine, name: str, probe: str, xs: list[int], **more: Any) -> Path:
    """A grid over `x`. Git ignores its data, so that is not shipped as a part of the code."""
    shutil.copytree(PROJECT, machine.files / "project", dirs_exist_ok=True)
    machine.write("project/.gitignore", "data/\n")
    machine.write("project/data/offset.txt", str(OFFSET))
    spec = {
        "trainable": f"probes.py:{probe}",
        "method": "grid",
        "metric": {"name": "score", "goal": "maximize"},
        "parameters": {"x": {"values": xs}, "label": name, "data": "./data"},
    }
    return machine.write(f"project/{name}.yaml", json.dumps(spec | more))


def notes(machine: Machine, name: str) -> list[dict]:
    """The epochs of a search that began on this machine."""
    file = machine.files / f"home/{name}.jsonl"
    return [json.loads(line) for line in file.read_text().split("\n")[:-1]] if file.exists() else []


def release(name: str, *machines: Machine) -> None:
    for machine in machines:
        machine.write(f"home/{name}.go", "")


def ask(machine: Machine, *command: object) -> Any:
    return json.loads(machine.run("rung", *command, "--json").stdout)


def submit(machine: Machine, spec: Path, env: Mapping[str, str] = {}) -> str:
    [search_id] = machine.run("rung", "submit", spec, env=env).stdout.splitlines()
    return search_id


def ending(machine: Machine, name: str, search_id: str, *awaited: str) -> str:
    """Waits, without the cost of a command for each look, until MLflow says how it ended.

    With `awaited`, other endings are taken to be from before it was resumed, unless it failed.
    """

    def state() -> str | None:
        experiment = mlflow.get_experiment_by_name(name)
        query = f"attributes.run_name = '{search_id}' and attributes.status != 'RUNNING'"
        runs = mlflow.search_runs([experiment.experiment_id], query) if experiment else []
        found = runs[0].data.tags["rung.state"] if runs else None
        return found if not awaited or found in (*awaited, "failed") else None

    with mlflow_from(machine) as mlflow:
        return eventually(state, f"{search_id} to end")


@contextmanager
def mlflow_from(machine: Machine) -> Iterator[Any]:
    """A client that reaches MLflow as this machine does."""
    with pytest.MonkeyPatch.context() as patch, machine.network():
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        for name in machine.env:
            if name.startswith("MLFLOW_"):
                patch.setenv(name, machine.env[name])
        from mlflow import MlflowClient

        yield MlflowClient(machine.env["MLFLOW_TRACKING_URI"])


def runs_of(mlflow: Any, name: str, search_id: str) -> tuple[Any, list[Any]]:
    """The search's parent run, and its children in the order of their `x`."""
    experiment = mlflow.get_experiment_by_name(name).experiment_id
    runs = mlflow.search_runs([experiment], f"tags.`rung.search` = '{search_id}'")
    [parent] = [run for run in runs if "mlflow.parentRunId" not in run.data.tags]
    return parent, sorted((r for r in runs if r is not parent), key=lambda r: r.data.params["x"])


def curve_of(mlflow: Any, run: Any) -> list[tuple[int, float]]:
    return sorted((m.step, m.value) for m in mlflow.get_metric_history(run.info.run_id, "score"))
