"""Points the user's own `mlflow.log_*` calls at their trial's run."""

import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import wrapt

from rung.worker.protocol import Address, Line


class RunBinder:
    """Asks for the run only when a trial logs, so that the others never wait for MLflow."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._trial: int | None = None
        wrapt.register_post_import_hook(self._redirect, "mlflow")

    @contextmanager
    def trial(self, number: int) -> Iterator[None]:
        self._trial = number
        try:
            yield
        finally:
            self._trial = None
            if mlflow := sys.modules.get("mlflow"):
                with suppress(mlflow.MlflowException):
                    while mlflow.active_run():
                        mlflow.end_run()

    def bind_script(self, files: list[Path]) -> None:
        """A script is beyond hooks. One that picks its own store or experiment keeps its runs."""
        text = b"".join(file.read_bytes() for file in files)
        if (
            b"mlflow" in text
            and b"set_experiment(" not in text
            and b"set_tracking_uri(" not in text
        ):
            self._bind()

    def _bind(self) -> None:
        with closing(Line(self._address)) as line:  # The leg's own may be busy with a checkpoint.
            if run_id := line.call("run_id", self._trial):
                os.environ["MLFLOW_RUN_ID"] = run_id

    def _redirect(self, mlflow: Any) -> None:
        fluent = mlflow.tracking.fluent
        original = fluent.start_run

        def start_run(run_id: str | None = None, *arguments: Any, **keywords: Any) -> Any:
            if self._trial is not None and not run_id and not fluent.active_run():
                fluent._active_experiment_id = None
                self._bind()
            return original(run_id, *arguments, **keywords)

        mlflow.start_run = fluent.start_run = start_run
        mlflow.set_tracking_uri = lambda uri: print("mlflow.set_tracking_uri is ignored in a trial")
