"""Brings MLflow level with the record, one pass at a time."""

import json
import math
import time
from contextlib import suppress

from mlflow.entities import Metric

from rung.params import as_text
from rung.results.lineage import schedule
from rung.results.ranking import rank
from rung.results.search import Search
from rung.store.mirror_state import PARENT, UNKNOWN, Sent
from rung.store.record import SearchState
from rung.tracking import descriptions, names
from rung.tracking.parent import ParentRun, Render
from rung.tracking.runs import VALUES, RunDeleted, Runs, adopted, point
from rung.tracking.standings import Standing, standings
from rung.tracking.store import is_shared
from rung.trial import Report, State, Trial

RETRY_SECONDS = 30
"""What went missing is first tried again after this long, and then ever more rarely."""
_RUN = "run"
_STATUS = {
    State.COMPLETED: "FINISHED",
    State.STOPPED: "FINISHED",
    State.DIVERGED: "FAILED",
    State.FAILED: "FAILED",
}
"""All other endings are KILLED. The tag `rung.state` has Rung's own word."""


class Mirror:
    """After any error, make a new one: it asks MLflow what really arrived."""

    def __init__(self, search: Search, uri: str, render: Render | None = None) -> None:
        self._search, self._state, self._spec = search, search.mirror_state, search.spec
        self._render = render
        self._state.prepare()
        self._runs = Runs(uri, search)
        self._state.set_note("experiment", self._runs.experiment)
        self._sent = self._recover()
        self._parent = ParentRun(search, self._runs, self._sent.get(PARENT), is_shared(uri))
        self._sent[PARENT] = self._parent.sent
        self._began = self._next_retry = time.monotonic()
        self._last_pass: tuple[int, bool] | None = None

    def sync(self, state: SearchState) -> bool:
        """Sends what is new, taking the search to be in `state`.

        Returns False if a part is missing for a reason that may pass.
        """
        is_live = state is SearchState.RUNNING
        if not is_live or time.monotonic() >= self._next_retry:
            self._retry_missing()
        self._parent.open(is_live)
        trials = [t if is_live else t.interrupted() for t in self._search.recorded()]
        this_pass = max((trial.revision for trial in trials), default=0), is_live
        if this_pass != self._last_pass:
            places = standings(self._search, rank(trials, over_seeds=self._search.is_over_seeds))
            for trial in trials:
                if self._is_due(trial, places[trial.number], is_live):
                    self._try_trial(trial, places[trial.number], is_live)
                    self._parent.publish_if_due()
        self._last_pass = this_pass
        if is_live:
            self._parent.publish_if_due()
        else:
            self._parent.close(state, self._render)
        return not self._runs.is_worth_retrying

    def _recover(self) -> dict[int, Sent]:
        """Forgets the runs that MLflow does not have, and adopts those that only it has."""
        known, runs = self._state.all(), self._runs.existing()
        active = dict(adopted(run) for run in runs if run.info.lifecycle_stage == "active")
        # Without its parent, this is another store, or the user deleted the search from this one.
        kept = {run.info.run_id for run in runs} if PARENT in active else set()
        for number in [number for number, sent in known.items() if sent.run_id not in kept]:
            self._state.forget(number)
            del known[number]
        for number, sent in active.items():
            if number not in known or known[number].run_id != sent.run_id:
                known[number] = sent
                self._state.put(number, sent)
            known[number].score, known[number].has_error = sent.score, sent.has_error
        return known

    def _retry_missing(self) -> None:
        for sent in self._sent.values():
            if VALUES in sent.missing:
                sent.epochs, sent.step, sent.values, sent.standing = 0, 0, {}, {}
                sent.score = None
            if sent.missing:
                sent.missing, sent.revision, sent.has_params, self._last_pass = {}, 0, False, None
        self._runs.is_worth_retrying, now = False, time.monotonic()
        self._next_retry = now + max(RETRY_SECONDS, now - self._began)

    def _is_due(self, trial: Trial, standing: Standing, is_live: bool) -> bool:
        sent = self._sent.get(trial.number)
        if sent is None or sent.revision < trial.revision:
            return True
        if _RUN in sent.missing:
            return False
        if sent.status != _status(trial, is_live) or sent.standing != standing.tags:
            return True
        if not is_live:
            return sent.checkpoint != trial.kept_epoch or sent.score != standing.score
        if sent.score is None or standing.score is None:
            return sent.score != standing.score
        return not math.isclose(sent.score, standing.score, abs_tol=1e-300)  # Ties can wait.

    def _try_trial(self, trial: Trial, standing: Standing, is_live: bool) -> None:
        """Raises only if MLflow as a whole is failing, or if a run may have been created unseen."""
        sent = self._sent.get(trial.number)
        is_new = False
        if sent is None or sent.attempt != trial.attempt:
            sent, is_new = self._create_run(trial), True
        try:
            with self._runs.part(sent, _RUN):
                self._sync_trial(trial, sent, standing, is_live, is_new)
        except RunDeleted as error:
            self._runs.note_missing(sent, _RUN, error)
        sent.revision = trial.revision
        self._state.put(trial.number, sent)

    def _create_run(self, trial: Trial) -> Sent:
        if failed_attempt := self._sent.get(trial.number):
            with suppress(RunDeleted), self._runs.part(failed_attempt, "checkpoint"):
                self._runs.artifacts(failed_attempt.artifact_uri).remove("checkpoint")
            self._runs.client.delete_run(failed_attempt.run_id)
        name = f"trial-{trial.number}" + (f" ({trial.variant})" if trial.variant else "")
        started = trial.started or time.time()
        sent = self._runs.create(name, started, self._lasting_tags(trial), trial.attempt)
        self._sent[trial.number] = sent
        self._state.put(trial.number, sent)
        return sent

    def _sync_trial(
        self, trial: Trial, sent: Sent, standing: Standing, is_live: bool, is_new: bool
    ) -> None:
        runs, status = self._runs, _status(trial, is_live)
        config = self._spec.config(trial.params)
        may_grow = self._spec.written_for == "optuna"
        if may_grow:  # MLflow's params cannot change, so a mere proposal is not sent.
            config = trial.params if trial.is_provisional or trial.epochs else {}
        # First, since a file shows whether the server's disk is this one.
        if not sent.has_params or (may_grow and status != "RUNNING"):
            runs.attach(sent, "config.json", json.dumps(config, indent=2).encode())
        with runs.part(sent, "checkpoint"):
            self._follow_checkpoint(trial, sent, is_live)
        curve = self._search.record.curve(trial.number, start=sent.epochs)
        metrics, step = _unsent_points(curve, sent)
        if standing.score != sent.score:
            score = (
                math.nan if standing.score is None else standing.score
            )  # A metric has no delete.
            metrics.append(point(names.score(self._search.kind), score, time.time(), step))
        tags = self._state_tags(trial) | (standing.tags if standing.tags != sent.standing else {})
        tags |= {} if sent.has_params or is_new else self._lasting_tags(trial)
        if is_new or status != "RUNNING" or status != sent.status:
            tags |= runs.description(sent, descriptions.of_trial(self._search, trial))
        params = None if sent.has_params and not may_grow else names.flat_params(config)
        runs.log(sent, metrics, params, tags)
        if sent.has_error and names.ERROR_TAG not in tags:
            runs.client.delete_tag(sent.run_id, names.ERROR_TAG)
        sent.has_error = names.ERROR_TAG in tags
        sent.has_params, sent.score, sent.standing = True, standing.score, standing.tags
        if curve:
            sent.epochs, sent.step, sent.values = curve[-1].epoch, step, curve[-1].metrics
        if sent.revision == trial.revision and status == sent.status:
            return  # Only its standing has changed.
        if status != "RUNNING" and (log := self._search.folder.log(trial.number)).exists():
            runs.attach(sent, "output.log", log.read_bytes())
        if status != "RUNNING" and trial.changes:
            steps = [step._asdict() for step in schedule(trial, self._search.recorded())]
            runs.attach(sent, "schedule.json", json.dumps(steps, indent=2).encode())
        if status != "RUNNING" or status != sent.status:
            runs.set_status(sent, status, trial.ended)

    def _lasting_tags(self, trial: Trial) -> dict[str, str]:
        tags = {"mlflow.parentRunId": self._parent.sent.run_id, names.TRIAL_TAG: str(trial.number)}
        tags[names.GOAL_TAG] = str(self._spec.metric[0])
        tags |= {"rung.variant": trial.variant} if trial.variant else {}
        return tags | names.source_tags(trial)

    def _state_tags(self, trial: Trial) -> dict[str, str]:
        tags = {"rung.state": trial.state.value}
        tags |= {names.key(f"user.{k}"): as_text(v) for k, v in trial.attributes.items()}
        if trial.state is not State.RUNNING:
            tags |= {names.ERROR_TAG: trial.error[-names.MAX_VALUE :]} if trial.error else {}
            tags |= {"rung.best_epoch": str(trial.best_epoch)} if trial.score else {}
            tags["rung.checkpoint_epoch"] = str(trial.kept_epoch).lower()
        return tags

    def _follow_checkpoint(self, trial: Trial, sent: Sent, is_live: bool) -> None:
        """An outdated checkpoint goes at once. The new one comes when the trial has ended."""
        if sent.checkpoint == trial.kept_epoch and not trial.on_worker:  # It may save it anew.
            return
        artifacts = self._runs.artifacts(sent.artifact_uri)
        if sent.checkpoint is not None:
            artifacts.remove("checkpoint")
            sent.checkpoint = None
        may_be_wasted = is_live and self._spec.keep_checkpoints and not artifacts.local_folder()
        if trial.kept_epoch is None or may_be_wasted or _status(trial, is_live) == "RUNNING":
            return
        sent.checkpoint = UNKNOWN
        self._state.put(trial.number, sent)
        source = self._search.folder.checkpoint(trial.number, trial.kept_epoch)
        try:
            artifacts.add_folder(source, "checkpoint")
        except OSError:
            if self._search.trial(trial.number).kept_epoch == trial.kept_epoch:
                raise
            return  # The search dropped it just now, and the next pass follows.
        sent.checkpoint = trial.kept_epoch


def _unsent_points(curve: list[Report], sent: Sent) -> tuple[list[Metric], int]:
    """Also the last report's step. A step is the epoch rounded up, or the next free number."""
    points, step = [], sent.step
    for report in curve:
        is_new = report.epoch > sent.epochs
        step = max(step + is_new, math.ceil(report.epoch))
        for name, value in report.metrics.items():
            if is_new or name not in sent.values:
                points.append(point(name, value, report.time, step))
            elif repr(value) != repr(sent.values[name]):  # Of two at one step, the later counts.
                points.append(point(name, value, time.time() + 0.001, step))
    return points, step


def _status(trial: Trial, is_live: bool) -> str:
    if is_live and (trial.state.can_resume or trial.on_worker):
        return "RUNNING"
    return _STATUS.get(trial.state, "KILLED")
