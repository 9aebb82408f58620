"""Turns what happens to trials into the planner's decisions and the record's rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rung.engine.shelf import Shelf
from rung.params import flatten, merged
from rung.planner.planner import Planner
from rung.spec.model import Spec
from rung.store.record import Record
from rung.trial import Metrics, Report, State, Trial
from rung.worker.protocol import Offer, Suggestions

ON_REQUEST = "stopped on request"


@dataclass
class _Unsaved:
    """A report that the planner has seen, and that is recorded once its checkpoint is saved."""

    report: Report
    before: dict[str, Any]
    last: list[Report]
    """The end of the curve before it: one report or none."""
    length: int


class Recorder:
    """Not thread-safe. A checkpoint is in place before its row, and is removed only after it."""

    def __init__(
        self, record: Record, spec: Spec, planner: Planner, shelf: Shelf, clock: Callable[[], float]
    ) -> None:
        self._record, self._spec, self._planner = record, spec, planner
        self._shelf, self._clock = shelf, clock
        self.reached_target = any(map(self._meets_target, planner.trials))
        self._latest: dict[int, Metrics] = {}
        self._newest: dict[int, Report] = {}
        self._unsaved: dict[int, _Unsaved] = {}

    def is_unsaved(self, trial: Trial) -> bool:
        return trial.number in self._unsaved

    def start(self, trial: Trial) -> None:
        """The trial has a worker."""
        trial.on_worker, trial.started = True, trial.started or self._clock()
        if trial.number not in self._latest:
            curve = self._record.curve(trial.number) if trial.epochs else []
            self._latest[trial.number] = {k: v for r in curve for k, v in r.metrics.items()}
            if curve:
                self._newest[trial.number] = curve[-1]
        self._record.save([trial])

    def add(
        self, trial: Trial, epoch: float, metrics: Metrics, offer: Offer, is_over: bool
    ) -> bool:
        """Takes a report and sets the trial's state. Returns whether its checkpoint is wanted."""
        number, goal, time = trial.number, self._spec.goal, self._clock()
        unsaved = _Unsaved(
            Report(0, 0, {}, None), dict(vars(trial)), trial.curve[-1:], len(trial.curve)
        )
        old = self._newest.get(number) if epoch == trial.epochs else None
        if old:
            metrics, time = old.metrics | metrics, old.time
            trial.retract()
        if self._spec.method == "pbt" or trial.changes:  # So that MLflow draws the schedule.
            now = flatten(trial.params_after(math.nextafter(epoch, 0)))
            metrics = metrics | {f"params.{k}": v for k, v in now.items() if isinstance(v, float)}
        latest = self._latest[number]
        latest |= metrics
        score = None if trial.until else goal.score(metrics, latest)
        unsaved.report = report = Report(epoch, time, metrics, score)
        if is_over or goal.diverged(metrics) or (old and old.score):
            trial.add(report._replace(metrics={}))
            self._planner.end(trial, trial.state) if old and old.score != score else None
        else:
            self._planner.report(trial, report._replace(metrics={}), is_last=False, can_pause=True)
        if trial.until or (score and trial.best_epoch == epoch):
            trial.metrics = dict(latest)
        if (
            old
            and old.score
            and trial.kept_epoch == epoch
            and (score or ((),))[-1] != old.score.losses
        ):
            trial.kept_epoch = None  # The weights are those of the value that was replaced.
        if goal.diverged(metrics):
            odd = ", ".join(f"{k} is {v}" for k, v in metrics.items() if goal.diverged({k: v}))
            self._decide(trial, State.DIVERGED, f"{odd} at epoch {epoch:g}")
        elif trial.state is not State.RUNNING:
            self._decide(trial, trial.state)
        self._unsaved[number] = unsaved
        if trial.state.can_win and self._shelf.wants(trial, epoch, offer):
            return True
        self._commit(trial)
        return False

    def save(self, trial: Trial, epoch: float, draft: Path, can_resume: bool) -> None:
        """Takes the checkpoint of the latest report, or a late one of an earlier report."""
        self._shelf.adopt(trial, epoch, draft, can_resume)
        self._commit(trial)

    def note_suggestions(self, trial: Trial, given: Suggestions) -> None:
        """What an objective returns is its score, whatever it has reported on the way."""
        goal, params = self._spec.goal, merged({}, given.params)
        if self._spec.method == "grid":
            trial.params = merged(trial.params, params)
        elif space := self._planner.revise(trial, params, given.asked):
            self._record.update(spec=self._record.header().spec | {"suggested": space})
        trial.attributes, trial.is_provisional = given.attributes, given.result is None
        if given.result and goal.diverged(given.result):
            self._decide(trial, State.DIVERGED, f"it returned {given.result}")
        elif given.result and not trial.until:
            trial.metrics = self._latest[trial.number] | given.result
            if score := goal.score(trial.metrics, trial.metrics):
                trial.score = score._replace(violation=score.violation + given.violation)
            alike = [report.epoch for report in trial.curve if report.score == trial.score]
            trial.best_epoch = min(alike, default=trial.epochs)
        self._commit(trial)

    def undo(self, trial: Trial) -> None:
        """Forgets a report whose checkpoint never came. The caller sets the trial's state next."""
        if unsaved := self._unsaved.pop(trial.number, None):
            vars(trial).update(unsaved.before, on_worker=trial.on_worker)
            trial.curve[unsaved.length - len(unsaved.last) :] = unsaved.last

    def release(self, trial: Trial, state: State | None = None, error: str | None = None) -> None:
        """The trial left its worker: as already decided, or in `state`. RUNNING requeues it."""
        trial.on_worker = False
        if state is State.RUNNING:
            trial.error = trial.ended = None
            self._planner.requeue(trial)
        elif state:
            self._decide(trial, state, error)
        if not trial.state.can_resume:
            self._latest.pop(trial.number, None)
            self._newest.pop(trial.number, None)
        self._save([trial, *self._shelf.make_room(trial)])

    def breed(self) -> None:
        """A generation is recorded whole, so a crash before that only has it bred again."""
        for trial in (living := self._planner.breed()):
            if trial.changes and (change := trial.changes[-1]).epoch == trial.epochs:
                self._shelf.copy_state(trial, change.trial or 0)
        if living:
            self._save(living)

    def finish(self) -> str | None:
        """Stops the trials that were never promoted, and says why the search fell short, if so."""
        self._record.update(trusted_from=self._planner.trusted_from)
        stopped = self._planner.finish()
        for trial in stopped:
            self._decide(trial, State.STOPPED)
        self._save([*stopped, *self._shelf.make_room()])
        return self._planner.ending

    def _commit(self, trial: Trial) -> None:
        reports = []
        if unsaved := self._unsaved.pop(trial.number, None):
            self._newest[trial.number] = unsaved.report
            reports.append((trial.number, unsaved.report))
        self._record.save([trial], reports)
        self._shelf.sweep(trial)
        self.reached_target |= self._meets_target(trial)

    def _save(self, trials: list[Trial]) -> None:
        self._record.save(trials)
        for trial in trials:
            self._shelf.sweep(trial)

    def _meets_target(self, trial: Trial) -> bool:
        is_sure = trial.state.can_win and not trial.is_provisional
        return bool(trial.score and is_sure and self._spec.goal.reached(trial.score))

    def _decide(self, trial: Trial, state: State, error: str | None = None) -> None:
        has_ended_well = state in (State.COMPLETED, State.STOPPED)
        if has_ended_well and error != ON_REQUEST and (fault := self._missing_metric(trial, state)):
            state, error = State.FAILED, fault
        if trial.state is not state:
            self._planner.end(trial, state)
        trial.error = error
        if not state.can_resume:
            trial.ended = self._clock()
        if not state.can_resume and state is not State.FAILED:  # A failed one may be tried again.
            trial.resume_epoch = None

    def _missing_metric(self, trial: Trial, state: State) -> str | None:
        """A constraint that is measured only at the end is not missing from a trial cut short."""
        if trial.until or (state is State.STOPPED and (trial.score or trial.is_provisional)):
            return None
        seen = self._latest.get(trial.number, {})
        if missing := [name for name in self._spec.goal.names if name not in seen]:
            names = ", ".join(seen) or "nothing"
            return f"the trial never reported `{missing[0]}`; it reported {names}"
        return None
