"""Turns what happens to trials into the planner's decisions and the record's rows."""

import time
from collections.abc import Container
from dataclasses import replace
from pathlib import Path

from rung.planner.planner import Planner
from rung.results.ranking import rank
from rung.spec.model import Spec
from rung.store.files import remove
from rung.store.folder import SearchFolder
from rung.store.record import Record
from rung.trial import Report, Score, State, Trial
from rung.worker import protocol


class Recorder:
    """Not thread-safe. A checkpoint is in place before its row, and is removed only after it."""

    def __init__(self, folder: SearchFolder, record: Record, spec: Spec) -> None:
        self._folder, self._record, self._spec = folder, record, spec
        self._planner = Planner(spec, record.history(), record.priors())
        self.entries = {entry.number: entry for entry in self._planner.trials}
        self.working = {n for n, e in self.entries.items() if e.score and e.state.can_win}
        """The trials that have a score and have not failed."""
        self.reached_target = any(
            e.score and e.state.can_win and spec.goal.reached(e.score)
            for e in self.entries.values()
        )
        self._latest: dict[int, dict[str, float]] = {}
        self._kept_scores: dict[int, Score | None] = {}

    def demand(self) -> int:
        return self._planner.demand()

    def start_next(self) -> Trial | None:
        """The trial that a free worker should train now, recorded as running."""
        if (trial := self._planner.next()) is None:
            return None
        entry = self.entries.setdefault(trial.number, trial)
        entry.state, entry.on_worker = State.RUNNING, True
        entry.started = entry.started or time.time()
        curve = self._record.curve(entry.number) if entry.epochs else []
        self._latest[entry.number] = {k: v for epoch in curve for k, v in epoch.metrics.items()}
        self._kept_scores[entry.number] = (
            curve[entry.kept_epoch - 1].score if entry.kept_epoch else None
        )
        self._record.save([entry])
        return entry

    def decisions(self, entry: Trial) -> Container[int]:
        return range(1_000_001)

    def add_epoch(self, entry: Trial, report: protocol.Report, draft: Path | None) -> None:
        """Records the trial's next epoch with the verdict on it. `draft` holds its checkpoint."""
        goal, trial = self._spec.goal, self._planner.trials[entry.number]
        latest = self._latest[entry.number]
        latest |= report.metrics
        score = None if entry.until else goal.score(report.metrics, latest)
        epoch = Report(report.epoch, time.time(), report.metrics, score)
        is_last = report.epoch >= self._spec.config(entry.params)["epochs"]
        state = self._planner.report(trial, epoch, is_last=is_last, can_pause=report.can_pause)
        if score and entry.best_epoch == report.epoch:
            entry.metrics = dict(latest)
            self.working.add(entry.number)
            self.reached_target |= goal.reached(score)
        elif entry.until:
            entry.metrics = dict(latest)
        if goal.diverged(report.metrics):
            odd = ", ".join(
                f"{k} is {v}" for k, v in report.metrics.items() if goal.diverged({k: v})
            )
            self._decide(entry, State.DIVERGED, f"{odd} at epoch {report.epoch}")
        else:
            if draft:
                self._adopt(entry, draft, score, report.can_pause)
            self._decide(entry, State.COMPLETED if entry.until == report.epoch else state)
        self._record.save([entry], [(entry.number, epoch)])
        self._sweep(entry)

    def add_late_checkpoint(self, entry: Trial, draft: Path) -> None:
        """Takes what a script saved after its last epoch, if it saved nothing before."""
        if entry.kept_epoch is None and entry.epochs:
            self._adopt(entry, draft, None, can_pause=False)

    def release(self, entry: Trial, state: State | None = None, error: str | None = None) -> None:
        """The trial left its worker: as already decided, or in `state`. RUNNING requeues it."""
        entry.on_worker = False
        if state is State.RUNNING:
            self._planner.requeue(self._planner.trials[entry.number])
        elif state:
            self._decide(entry, state, error)
        self._record.save([entry])
        self._sweep(entry)
        if self._spec.repeats == 1 and not entry.state.can_resume:
            self._keep_only_top_checkpoints()

    def finish(self) -> str | None:
        """Stops the trials that were never promoted, and says why the search fell short, if so."""
        self._record.update(trusted_from=self._planner.trusted_from)
        stopped = [self.entries[trial.number] for trial in self._planner.finish()]
        for entry in stopped:
            self._decide(entry, State.STOPPED)
        self._record.save(stopped)
        for entry in stopped:
            self._sweep(entry)
        self._keep_only_top_checkpoints()
        return self._planner.ending

    def _decide(self, entry: Trial, state: State, error: str | None = None) -> None:
        has_ended_well = state in (State.COMPLETED, State.STOPPED)
        if has_ended_well and (fault := self._missing_metric(entry, state)):
            state, error = State.FAILED, fault
        trial = self._planner.trials[entry.number]
        if trial.state is not state:
            self._planner.end(trial, state)
        entry.state, entry.error = state, error
        if state is State.FAILED:
            self.working.discard(entry.number)
        if not state.can_resume:
            entry.ended, entry.resume_epoch = time.time(), None

    def _missing_metric(self, entry: Trial, state: State) -> str | None:
        """A constraint that is measured only at the end is not missing from a trial cut short."""
        if entry.until or (state is State.STOPPED and entry.score):
            return None
        seen = self._latest.get(entry.number, {})
        if missing := [name for name in self._spec.goal.names if name not in seen]:
            names = ", ".join(seen) or "nothing"
            return f"the trial never reported `{missing[0]}`; it reported {names}"
        return None

    def _adopt(self, entry: Trial, draft: Path, score: Score | None, can_pause: bool) -> None:
        place = self._folder.checkpoint(entry.number, entry.epochs)
        remove(place)  # A crash can leave one that was never recorded.
        place.parent.mkdir(parents=True, exist_ok=True)
        draft.rename(place)
        kept = self._kept_scores[entry.number]
        if kept is None or (score is not None and score < kept):
            entry.kept_epoch, self._kept_scores[entry.number] = entry.epochs, score
        if can_pause:
            entry.resume_epoch = entry.epochs

    def _sweep(self, entry: Trial) -> None:
        folder = self._folder.checkpoints(entry.number)
        wanted = {"0", str(entry.kept_epoch), str(entry.resume_epoch)}
        for path in folder.iterdir() if folder.exists() else ():
            if path.name not in wanted:
                remove(path)

    def _keep_only_top_checkpoints(self) -> None:
        if (top := self._spec.keep_checkpoints) is None:
            return
        holders = [e for e in self.entries.values() if e.kept_epoch and not e.state.can_resume]
        beyond = rank(holders, over_seeds=self._spec.repeats > 1)[top:]
        dropped = [replace(e, kept_epoch=None) for candidate in beyond for e in candidate.entries]
        self._record.save(dropped)
        for entry in dropped:
            self.entries[entry.number].kept_epoch = None
            self._sweep(entry)
