"""Stands in for `tune.report` and its kin, whose originals need storage that all nodes share."""

import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any, ClassVar, Self

import ray.train
import ray.tune

from rung.errors import RungError
from rung.store.files import read_files, write_files
from rung.worker.protocol import Leg
from rung.worker.reporter import Reporter


class TuneSession:
    """The leg in progress. It is also what `tune.get_context()` returns."""

    current: ClassVar["TuneSession | None"] = None

    def __init__(self, leg: Leg, report: Reporter) -> None:
        self._leg, self._report = leg, report
        self._cleanup = ExitStack()
        self._folder: Path | None = None

    def __enter__(self) -> Self:
        TuneSession.current = self
        return self

    def __exit__(self, *_: object) -> None:
        TuneSession.current = None
        self._cleanup.close()

    def report(self, metrics: Any, checkpoint: ray.tune.Checkpoint | None = None) -> None:
        if checkpoint is None:
            self._report(metrics)
            return
        with checkpoint.as_directory() as folder:
            self._report(metrics, read_files(Path(folder)))

    def get_checkpoint(self) -> ray.tune.Checkpoint | None:
        if self._leg.checkpoint is None:
            return None
        folder = Path(self.get_trial_dir(), "source-checkpoint")
        write_files(folder, self._leg.checkpoint)
        return ray.tune.Checkpoint(folder)

    def get_context(self) -> Self:
        return self

    def get_trial_dir(self) -> str:
        if self._folder is None:
            self._folder = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory()))
        return str(self._folder)

    def get_trial_id(self) -> str:
        return str(self._leg.trial)

    def get_trial_name(self) -> str:
        return f"trial-{self._leg.trial}"


def install() -> None:
    """Must come before the user's code is imported, which may import these by name."""

    def forward(name: str) -> Any:
        def call(*arguments: Any, **keywords: Any) -> Any:
            if TuneSession.current is None:
                raise RungError(f"tune.{name} works only inside a trainable that is a function")
            return getattr(TuneSession.current, name)(*arguments, **keywords)

        return call

    for module in (ray.tune, ray.train):
        for name in ("report", "get_checkpoint", "get_context"):
            setattr(module, name, forward(name))
