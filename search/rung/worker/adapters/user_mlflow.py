"""Points the user's own `mlflow.log_*` calls at their trial's run, and keeps them from failing it.

The run is asked for only when a trial logs, so that the others never wait for MLflow.
"""

import functools
import os
import sys
from collections.abc import Callable
from contextlib import closing, nullcontext
from dataclasses import dataclass
from typing import Any

import wrapt

from rung.worker.node_files import ProgramFiles
from rung.worker.protocol import Address, DriverClient


@dataclass
class _Binding:
    address: Address
    trial: int | None
    """None for a probe, which logs nothing."""
    run_id: str | None = None
    is_muted: bool = False

    def find_run(self) -> str | None:
        if self.run_id is None and self.trial is not None:
            # Use a second connection: the leg's may be saving a checkpoint.
            with closing(DriverClient(self.address)) as driver:
                self.run_id = driver.run_id(self.trial)
        return self.run_id


_binding: _Binding | None = None


def bind(address: Address, trial: int | None, files: ProgramFiles) -> None:
    """A script that picks its own store or experiment keeps its own runs."""
    global _binding
    while _binding and (mlflow := sys.modules.get("mlflow")) and mlflow.active_run():
        mlflow.end_run()  # An earlier trial of this process left it open.
    chooses = b"set_experiment(" in files.text or b"set_tracking_uri(" in files.text
    is_own = files.program.command and chooses
    _binding = None if is_own else _Binding(address, trial, is_muted=trial is None)


def variables(files: ProgramFiles) -> dict[str, str]:
    """For a command that runs in a new interpreter, beyond the reach of hooks."""
    run_id = _binding.find_run() if _binding and b"mlflow" in files.text else None
    return {"MLFLOW_RUN_ID": run_id} if run_id else {}


def _install(mlflow: Any) -> None:
    fluent, client = mlflow.tracking.fluent, mlflow.MlflowClient
    start, terminate, set_uri = fluent.start_run, client.set_terminated, mlflow.set_tracking_uri
    set_experiment = fluent.set_experiment

    def start_run(run_id: str | None = None, *arguments: Any, **keywords: Any) -> Any:
        if _binding is None or run_id or fluent.active_run():
            return start(run_id, *arguments, **keywords)
        if _binding.find_run():
            os.environ["MLFLOW_RUN_ID"] = str(_binding.run_id)
            keywords.pop("run_name", None)
        return _forgiving(start, mlflow)(None, *arguments, **keywords) or nullcontext()

    def set_terminated(self: Any, run_id: str, *arguments: Any, **keywords: Any) -> None:
        if _binding is None or run_id != _binding.run_id:  # The mirror ends a trial's run.
            terminate(self, run_id, *arguments, **keywords)

    def stay_in_experiment(*arguments: Any, **keywords: Any) -> Any:
        if _binding is None or (run_id := _binding.find_run()) is None:
            return set_experiment(*arguments, **keywords)
        return set_experiment(experiment_id=client().get_run(run_id).info.experiment_id)

    def set_tracking_uri(uri: Any) -> None:
        print("mlflow.set_tracking_uri is ignored in a trial") if _binding else set_uri(uri)

    for holder in (mlflow, client):
        for name in [name for name in vars(holder) if name.startswith(("log_", "set_tag"))]:
            setattr(holder, name, _forgiving(getattr(holder, name), mlflow))
    mlflow.start_run = fluent.start_run = start_run
    mlflow.set_experiment = _forgiving(stay_in_experiment, mlflow)
    mlflow.set_tracking_uri, client.set_terminated = set_tracking_uri, set_terminated


def _forgiving(function: Callable[..., Any], mlflow: Any) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if _binding and _binding.is_muted:
            return None
        try:
            return function(*arguments, **keywords)
        except mlflow.MlflowException as error:
            if _binding is None:
                raise
            print(f"mlflow.{function.__name__} failed, and training goes on: {error}")
            return None

    return call


wrapt.register_post_import_hook(_install, "mlflow")
