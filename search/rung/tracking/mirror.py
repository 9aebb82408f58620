"""Brings MLflow level with the record, one pass at a time."""

import json
import logging
import time
from dataclasses import asdict, replace

from rung.results.search import Search
from rung.store.home import Home
from rung.store.mirror_state import PARENT, Sent
from rung.store.record import Entry, Header, SearchState
from rung.tracking import models, names, snapshots
from rung.tracking.runs import TRIAL_TAG, Runs, is_refusal, point
from rung.tracking.store import is_shared
from rung.trial import State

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
                known[number] = replace(sent, status="unknown")
                self._state.put(number, known[number])
        self._sent = known

    def sync(self, state: SearchState) -> None:
        """Sends what is new, taking the search to be in `state`."""
        header, is_live = self._search.record.header(), state is SearchState.RUNNING
        self._open_parent(header, is_live)
        entries = [e if is_live else e.interrupted() for e in self._search.entries()]
        for entry in [e for e in entries if self._is_due(e, is_live)]:
            try:
                self._sync_trial(entry, is_live)
            except Exception as error:
                if not is_refusal(error) or entry.number not in self._sent:
                    raise
                logger.warning("MLflow refused trial %s: %s", entry.number, error)
            sent = self._sent[entry.number]
            sent.revision, sent.status = entry.revision, _status(entry, is_live)
            self._state.put(entry.number, sent)
            self._publish_if_due()
        if is_live:
            self._publish_if_due()
        else:
            self._close_parent(header, state)

    def _is_due(self, entry: Entry, is_live: bool) -> bool:
        sent = self._sent.get(entry.number)
        if sent is None or sent.revision < entry.revision or sent.status != _status(entry, is_live):
            return True
        return not is_live and sent.checkpoint != entry.kept_epoch

    def _sync_trial(self, entry: Entry, is_live: bool) -> None:
        status, config = _status(entry, is_live), self._spec.config(entry.params)
        has_ended, sent = status != "RUNNING", self._sent.get(entry.number)
        tags = {"rung.state": entry.state.value}
        if has_ended:
            tags |= {"rung.error": entry.error[-names.MAX_VALUE :]} if entry.error else {}
            tags |= {"rung.best_epoch": str(entry.best_epoch)} if entry.best_epoch else {}
        if sent is None or sent.attempt != entry.attempt:
            sent, tags = self._create_run(entry, tags), {}
        curve = self._search.record.curve(entry.number, after=sent.epochs)
        metrics = [point(k, v, e.time, e.number) for e in curve for k, v in e.metrics.items()]
        if has_ended and entry.state.can_win and entry.score and not entry.score.violation:
            score = self._spec.goal.value(entry.score)
            metrics.append(point("rung.score", score, entry.started or 0, entry.best_epoch or 0))
        if not sent.has_params:
            self._runs.attach(sent, {"config.json": json.dumps(config, indent=2).encode()})
        self._runs.log(sent, metrics, None if sent.has_params else names.flat_params(config), tags)
        sent.has_params, sent.epochs = True, curve[-1].number if curve else sent.epochs
        if has_ended:
            self._attach_results(entry, sent, is_live)
        if has_ended or status != sent.status:
            self._runs.set_status(sent, status, entry.ended)

    def _create_run(self, entry: Entry, tags: dict[str, str]) -> Sent:
        if failed_attempt := self._sent.get(entry.number):
            self._runs.client.delete_run(failed_attempt.run_id)
        tags |= {"mlflow.parentRunId": self._sent[PARENT].run_id, TRIAL_TAG: str(entry.number)}
        tags |= {"rung.variant": entry.variant} if entry.variant else {}
        tags |= {
            f"rung.source.{k}": str(v) for k, v in (entry.source or {}).items() if v is not None
        }
        name = f"trial-{entry.number}" + (f" ({entry.variant})" if entry.variant else "")
        sent = self._runs.create(name, entry.started or time.time(), tags, entry.attempt)
        self._sent[entry.number] = sent
        self._state.put(entry.number, sent)
        return sent

    def _attach_results(self, entry: Entry, sent: Sent, is_live: bool) -> None:
        folder = self._search.folder
        if folder.log(entry.number).exists():
            self._runs.attach(sent, {"output.log": folder.log(entry.number).read_bytes()})
        may_be_dropped = is_live and self._spec.keep_checkpoints
        if sent.checkpoint == entry.kept_epoch or may_be_dropped:
            return
        if sent.checkpoint is not None:
            self._runs.artifacts(sent).delete_artifacts("checkpoint")
        if entry.kept_epoch:
            source = folder.checkpoint(entry.number, entry.kept_epoch)
            self._runs.artifacts(sent).log_artifacts(str(source), "checkpoint")
            if entry.kept_epoch != entry.best_epoch or sent.checkpoint is not None:
                self._runs.log(sent, tags={"rung.checkpoint_epoch": str(entry.kept_epoch)})
        sent.checkpoint = entry.kept_epoch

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
            metrics = [point("rung.best_score", score, time_, len(search.entries()))]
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


def _status(entry: Entry, is_live: bool) -> str:
    if is_live and (entry.state.can_resume or entry.on_worker):
        return "RUNNING"
    return _STATUS.get(entry.state, "KILLED")
