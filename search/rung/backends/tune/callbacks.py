"""Calls Ray Tune's callbacks in the caller's own process, as the record grows."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rung.params import flatten
from rung.results.search import Search
from rung.trial import State, Trial


class TrialView:
    """What a callback reads of a Tune trial."""

    def __init__(self, search: Search, trial: Trial) -> None:
        self.trial_id, self.config = str(trial.number), search.spec.config(trial.params)
        self.trainable_name, self.experiment_dir_name = search.name, search.id
        self.experiment_tag, self.evaluated_params = self.trial_id, flatten(trial.params)
        self.path = self.local_path = self.logdir = str(search.folder.path / "tune" / str(self))
        self.status, self.checkpoint = "RUNNING", None
        self.last_result: dict[str, Any] = {}

    def init_local_path(self) -> None:
        Path(self.local_path).mkdir(parents=True, exist_ok=True)

    def is_finished(self) -> bool:
        return self.status in ("TERMINATED", "ERROR")

    def __str__(self) -> str:
        return f"trial-{self.trial_id}"


class Callbacks:
    """Each trial starts once and ends once, however often it is paused, and no result repeats."""

    def __init__(self, callbacks: Sequence[Any], search: Search) -> None:
        self._callbacks, self._search = callbacks, search
        self._views: dict[int, TrialView] = {}
        self._revision = self._step = 0
        for callback in callbacks:
            callback.setup(
                stop=None, num_samples=search.spec.budget, total_num_samples=search.spec.budget
            )

    def update(self) -> None:
        for trial in self._search.record.trials(self._revision) if self._callbacks else ():
            self._revision = max(self._revision, trial.revision)
            if (view := self._views.get(trial.number)) is None:
                view = self._views[trial.number] = TrialView(self._search, trial)
                self._call("on_trial_start", trial=view)
            self._follow(trial, view)

    def finish(self) -> None:
        self.update()
        for callback in self._callbacks:
            callback.on_experiment_end(trials=list(self._views.values()))

    def _follow(self, trial: Trial, view: TrialView) -> None:
        last = view.last_result.get("training_iteration", 0)
        view.config = self._search.spec.config(trial.params)
        for report in self._search.record.curve(trial.number, start=last):
            if report.epoch > last:
                view.last_result = report.metrics | {
                    "training_iteration": report.epoch,
                    "timestamp": int(report.time),
                    "time_total_s": trial.seconds,
                    "trial_id": view.trial_id,
                    "config": view.config,
                }
                self._call("on_trial_result", trial=view, result=dict(view.last_result))
        if not (trial.state.can_resume or trial.on_worker or view.is_finished()):
            has_failed = trial.state is State.FAILED
            view.status = "ERROR" if has_failed else "TERMINATED"
            self._call("on_trial_error" if has_failed else "on_trial_complete", trial=view)

    def _call(self, hook: str, **details: Any) -> None:
        self._step += 1
        for callback in self._callbacks:
            getattr(callback, hook)(
                iteration=self._step, trials=list(self._views.values()), **details
            )
