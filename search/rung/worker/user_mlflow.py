"""Points the user's own `mlflow.log_*` calls at their trial's run."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import wrapt

from rung.worker.protocol import Address, Line


class RunBinder:
    """Asks for the run only if the trial imports MLflow, so that others never wait for it."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._trial: int | None = None
        wrapt.register_post_import_hook(lambda _: self._bind(), "mlflow")

    @contextmanager
    def trial(self, number: int, uses_mlflow: Callable[[], bool]) -> Iterator[None]:
        self._trial = number
        if "mlflow" in sys.modules or uses_mlflow():
            self._bind()
        try:
            yield
        finally:
            self._trial = None
            if mlflow := sys.modules.get("mlflow"):
                with suppress(mlflow.MlflowException):
                    while mlflow.active_run():
                        mlflow.end_run()

    def _bind(self) -> None:
        if self._trial is None:
            return
        line = Line(self._address)  # The leg's own line may be busy with a checkpoint.
        if run_id := line.call("run_id", self._trial):
            os.environ["MLFLOW_RUN_ID"] = run_id
        line.close()
