"""Brings MLflow level with the record, one pass at a time."""

import json
import logging
import math
import time
from dataclasses import asdict, replace

from mlflow.entities import Metric

from rung.results.search import Search
from rung.store.home import Home
from rung.store.mirror_state import PARENT, UNKNOWN, Sent
from rung.store.record import Header, SearchState
from rung.tracking import models, names, snapshots
from rung.tracking.runs import TRIAL_TAG, Runs, is_refusal, point
from rung.tracking.store import is_shared
from rung.trial import Report, State, Trial

SNAPSHOT_SECONDS = 5
_STATUS = {
    State.COMPLETED: "FINISHED",
    State.DIVERGED: "FAILED",
    State.FAILED: "FAILED",
    SearchState.FINISHED: "FINISHED",
    SearchState.DIED: "FAILED",
}
"""All other endings are KILLED. The tag `rung.state` has Rung's own word."""

logger = logging.getLogger(__name__)


class Mirror:
    """After any error, make a new one: it asks MLflow what really arrived."""

    def __init__(self, search: Search, uri: str) -> None:
        self._search, self._state, self._spec = search, search.mirror_state, search.spec
        self._runs = Runs(uri, Home.of(search.folder), search.name, search.id)
        self._is_shared = is_shared(uri)
        self._next_snapshot = 0.0
        known, existing = self._state.all(), self._runs.existing()
        if PARENT in known and PARENT not in existing:  # Another store, or the user deleted it.
            self._state.clear()
            known = {}
        for number, sent in existing.items():
            if number not in known or known[number].run_id != sent.run_id:
                known[number] = replace(sent, status="unknown", checkpoint=UNKNOWN)
                self._state.put(number, known[number])
        self._sent = known

    def sync(self, state: SearchState) -> None:
        """Sends what is new, taking the search to be in `state`."""
        header, is_live = self._search.record.header(), state is SearchState.RUNNING
        self._open_parent(header, is_live)
        trials = [e if is_live else e.interrupted() for e in self._search.recorded()]
        for trial in [e for e in trials if self._is_due(e, is_live)]:
            try:
                self._sync_trial(trial, is_live)
            except Exception as error:
                if not is_refusal(error) or trial.number not in self._sent:
                    raise
                logger.warning("MLflow refused trial %s: %s", trial.number, error)
            sent = self._sent[trial.number]
            sent.revision, sent.status = trial.revision, _status(trial, is_live)
            self._state.put(trial.number, sent)
            self._publish_if_due()
        if is_live:
            self._publish_if_due()
        else:
            self._close_parent(header, state)

    def _is_due(self, trial: Trial, is_live: bool) -> bool:
        sent = self._sent.get(trial.number)
        if sent is None or sent.revision < trial.revision or sent.status != _status(trial, is_live):
            return True
        return not is_live and sent.checkpoint != trial.kept_epoch

    def _sync_trial(self, trial: Trial, is_live: bool) -> None:
        status, config = _status(trial, is_live), self._spec.config(trial.params)
        has_ended, sent = status != "RUNNING", self._sent.get(trial.number)
        tags = {"rung.state": trial.state.value}
        if has_ended:
            tags |= {"rung.error": trial.error[-names.MAX_VALUE :]} if trial.error else {}
            tags |= {"rung.best_epoch": str(trial.best_epoch)} if trial.score else {}
            tags["rung.checkpoint_epoch"] = str(trial.kept_epoch).lower()
        if sent is None or sent.attempt != trial.attempt:
            sent, tags = self._create_run(trial, tags), {}
        curve = self._search.record.curve(trial.number, start=sent.epochs)
        metrics, step = _unsent_points(curve, sent)
        if has_ended and trial.state.can_win and trial.score and not trial.score.violation:
            score = self._spec.goal.value(trial.score)
            metrics.append(point("rung.score", score, trial.started or 0, step))
        if not sent.has_params:
            self._runs.attach(sent, {"config.json": json.dumps(config, indent=2).encode()})
        self._runs.log(sent, metrics, None if sent.has_params else names.flat_params(config), tags)
        sent.has_params = True
        if curve:
            sent.epochs, sent.step, sent.names = curve[-1].epoch, step, list(curve[-1].metrics)
        if has_ended and (log := self._search.folder.log(trial.number)).exists():
            self._runs.attach(sent, {"output.log": log.read_bytes()})
        self._follow_checkpoint(trial, sent, is_live)
        if has_ended or status != sent.status:
            self._runs.set_status(sent, status, trial.ended)

    def _create_run(self, trial: Trial, tags: dict[str, str]) -> Sent:
        if failed_attempt := self._sent.get(trial.number):
            self._runs.artifacts(failed_attempt).remove("checkpoint")
            self._runs.client.delete_run(failed_attempt.run_id)
        tags |= {"mlflow.parentRunId": self._sent[PARENT].run_id, TRIAL_TAG: str(trial.number)}
        tags |= {"rung.variant": trial.variant} if trial.variant else {}
        tags |= {
            f"rung.source.{k}": str(v) for k, v in (trial.source or {}).items() if v is not None
        }
        name = f"trial-{trial.number}" + (f" ({trial.variant})" if trial.variant else "")
        sent = self._runs.create(name, trial.started or time.time(), tags, trial.attempt)
        self._sent[trial.number] = sent
        self._state.put(trial.number, sent)
        return sent

    def _follow_checkpoint(self, trial: Trial, sent: Sent, is_live: bool) -> None:
        """An outdated checkpoint goes at once. The new one comes when the trial has ended."""
        if sent.checkpoint == trial.kept_epoch:
            return
        artifacts = self._runs.artifacts(sent)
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

    def _open_parent(self, header: Header, is_live: bool) -> None:
        if PARENT not in self._sent:
            tags = {"rung.kind": header.kind, "rung.name": self._search.name}
            tags |= {"rung.sources": " ".join(header.sources)} if header.sources else {}
            self._sent[PARENT] = self._runs.create(header.id, header.created, tags)
        parent = self._sent[PARENT]
        before = replace(parent)
        if not parent.has_params:
            facts = {"method": self._spec.method, "metric": self._spec.metric[0].name}
            self._runs.log(parent, params=names.flat_params({"rung": facts}))
            self._runs.attach(parent, {"spec.json": json.dumps(header.spec, indent=2).encode()})
            parent.has_params = True
        if is_live and parent.status != "RUNNING":
            self._runs.set_status(parent, "RUNNING", None)
        if parent != before:
            self._state.put(PARENT, parent)

    def _close_parent(self, header: Header, state: SearchState) -> None:
        parent, search = self._sent[PARENT], self._search
        time_ = header.ended or header.created
        metrics, tags = [], {}
        if outcome := search.outcome():
            metrics = [point(name, test.mean, time_, 0) for name, test in outcome.test.items()]
            self._runs.attach(
                parent, {"outcome.json": json.dumps(asdict(outcome), indent=2).encode()}
            )
            if search.folder.model.exists() and parent.model_uri is None:
                parent.model_uri = models.log(
                    self._runs, parent, search.folder.model, header.register
                )
        elif (score := search.status().score) is not None:
            best = search.best()
            metrics = [point("rung.best_score", score, time_, len(search.recorded()))]
            tags = {"rung.best_trial": str(best.number), "rung.best_run": str(best.run_id)}
            tags["rung.best_params"] = json.dumps(best.params)
        self._runs.log(parent, metrics, tags=tags)
        status = _STATUS.get(state, "KILLED")
        self._state.put(PARENT, replace(parent, status=status))
        try:
            self._publish(state)
            self._runs.set_status(parent, status, header.ended)
        except BaseException:
            self._state.put(PARENT, replace(parent, status="RUNNING"))
            raise

    def _publish_if_due(self) -> None:
        if time.monotonic() >= self._next_snapshot:
            self._publish(SearchState.RUNNING)

    def _publish(self, state: SearchState) -> None:
        """Lets machines that share no disk with this one read the search, at a bounded cost."""
        began, parent = time.monotonic(), self._sent[PARENT]
        if self._is_shared:
            self._runs.attach(parent, {snapshots.FILE: snapshots.pack(self._search)})
        status = replace(self._search.status(), state=state, as_of=time.time())
        summary = json.dumps(asdict(replace(status, message=(status.message or "")[-600:] or None)))
        self._runs.log(parent, tags={"rung.state": state.value, snapshots.STATUS_TAG: summary})
        self._next_snapshot = time.monotonic() + max(
            SNAPSHOT_SECONDS, 50 * (time.monotonic() - began)
        )


def _unsent_points(curve: list[Report], sent: Sent) -> tuple[list[Metric], int]:
    """Also the last report's step. A step is the epoch rounded up, or the next free number."""
    points, step = [], sent.step
    for report in curve:
        is_new = report.epoch > sent.epochs
        step = max(step + is_new, math.ceil(report.epoch))
        unsent = (name for name in report.metrics if is_new or name not in sent.names)
        points += [point(name, report.metrics[name], report.time, step) for name in unsent]
    return points, step


def _status(trial: Trial, is_live: bool) -> str:
    if is_live and (trial.state.can_resume or trial.on_worker):
        return "RUNNING"
    return _STATUS.get(trial.state, "KILLED")
