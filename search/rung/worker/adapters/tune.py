"""Code written for Ray Tune. Tune's own checkpoints need storage that all nodes share."""

import inspect
import shutil
import sys
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import cloudpickle
import wrapt

from rung.errors import RungError
from rung.params import Params
from rung.worker.continuing import keep_new_settings
from rung.worker.reporter import Reporter

_SAVED_DICT = "dict_checkpoint.pkl"


class Session:
    """Stands in for `tune.report` and its kin. It is also what `tune.get_context()` returns."""

    def __init__(self, report: Reporter) -> None:
        self._report = report
        self._folder: Path | None = None
        self._restores = False

    def report(self, metrics: Any, checkpoint: Any = None) -> None:
        saver = checkpoint and partial(self._copy, checkpoint)
        if self._report.claim():
            self._report(metrics, saver, can_resume=self._restores)

    def get_checkpoint(self) -> Any:
        """A function that asks for this is taken to resume from it."""
        self._restores = True
        if (checkpoint := self._report.leg.checkpoint) is None:
            return None
        folder = self._report.checkpoints.temporary()
        shutil.copytree(self._report.checkpoints.fetch(checkpoint), folder, dirs_exist_ok=True)
        from ray.tune import Checkpoint

        return Checkpoint(folder)

    def get_context(self) -> "Session":
        return self

    def get_trial_dir(self) -> str:
        self._folder = self._folder or self._report.checkpoints.temporary()
        return str(self._folder)

    def get_trial_id(self) -> str:
        return str(self._report.leg.trial)

    def get_trial_name(self) -> str:
        return f"trial-{self._report.leg.trial}"

    def _copy(self, checkpoint: Any, draft: Path) -> None:
        with checkpoint.as_directory() as folder:
            self._report.checkpoints.copy(Path(folder), draft)


_session = lru_cache(1)(Session)


def _install(module: Any) -> None:
    def forward(name: str, *arguments: Any, **keywords: Any) -> Any:
        if Reporter.current is None:
            raise RungError(f"tune.{name} works only inside a trainable that is a function")
        return getattr(_session(Reporter.current), name)(*arguments, **keywords)

    for name in ("report", "get_checkpoint", "get_context"):
        setattr(module, name, partial(forward, name))


for _name in ("ray.tune", "ray.train"):
    wrapt.register_post_import_hook(_install, _name)


def is_trainable(target: Any) -> bool:
    tune = sys.modules.get("ray.tune")
    return bool(tune and inspect.isclass(target) and issubclass(target, tune.Trainable))


def train_class(target: Any, config: Params, report: Reporter) -> None:
    """Drives a `tune.Trainable` through its public methods."""
    base, session, leg = sys.modules["ray.tune"].Trainable, _session(report), report.leg
    facts: dict[str, Any] = {"logdir": session.get_trial_dir(), "trial_id": session.get_trial_id()}
    facts |= {"trial_name": session.get_trial_name(), "config": config}
    done = property(lambda _: report.progress.position)
    kind = type(target.__name__, (target,), facts | {"iteration": done, "training_iteration": done})
    base.__init__ = lambda self, *_, **__: self.setup(config)  # Tune's makes ~/ray_results.
    if leg.has_new_settings:
        keep_new_settings()
    trainable = kind(config)
    can_save = target.save_checkpoint is not base.save_checkpoint
    can_resume = can_save and target.load_checkpoint is not base.load_checkpoint
    if leg.checkpoint:
        folder = Path(session.get_checkpoint().path)
        is_dict = (folder / _SAVED_DICT).exists()
        saved = cloudpickle.loads((folder / _SAVED_DICT).read_bytes()) if is_dict else str(folder)
        trainable.load_checkpoint(saved)

    def save(folder: Path) -> None:
        if isinstance(saved := trainable.save_checkpoint(str(folder)), dict):
            (folder / _SAVED_DICT).write_bytes(cloudpickle.dumps(saved))

    report.step_through(trainable.step, save if can_save else None, can_resume, end_key="done")
    trainable.cleanup()
