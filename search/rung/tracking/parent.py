"""The search's own run: its spec, its best so far, its result, and a copy of its record."""

import json
import time
from collections.abc import Callable
from dataclasses import asdict, replace

from mlflow.entities import Metric

from rung.results.best_so_far import best_so_far
from rung.results.search import Search
from rung.results.types import Outcome
from rung.store.mirror_state import PARENT, Sent
from rung.store.record import SearchState
from rung.tracking import descriptions, links, models, names, snapshots
from rung.tracking.runs import Runs, point

Render = Callable[[Search, list[Search]], str]
"""Gives the report of a search and of what was made from it."""

PUBLISH_SECONDS = 5
_BEST = "rung.best_score"
_STATUS = {
    SearchState.FINISHED: "FINISHED",
    SearchState.FAILED: "FAILED",
    SearchState.DIED: "FAILED",
    SearchState.STOPPED: "KILLED",
}


class ParentRun:
    def __init__(self, search: Search, runs: Runs, sent: Sent | None, is_shared: bool) -> None:
        self._search, self._runs, self._is_shared = search, runs, is_shared
        self._next_publication = 0.0
        header = search.record.header()
        history = runs.client.get_metric_history(sent.run_id, _BEST) if sent else []
        self._best = max(history, key=lambda p: (p.step, p.timestamp), default=None)
        tags = {"rung.kind": header.kind, "rung.name": search.name}
        tags |= {"rung.sources": " ".join(header.sources)} if header.sources else {}
        self.sent = sent or runs.create(header.id, header.created, tags)
        self.sent.has_params = False  # `resume` may have changed the spec.
        self._save()

    def open(self, is_live: bool) -> None:
        runs, sent, spec = self._runs, self.sent, self._search.spec
        if not sent.has_params:
            facts = {"method": spec.method, "metric": spec.metric[0].name}
            tags = {names.GOAL_TAG: str(spec.metric[0])}
            runs.log(sent, params=names.flat_params({"rung": facts}), tags=tags)
            text = json.dumps(self._search.record.header().spec, indent=2)
            runs.attach(sent, "spec.json", text.encode())
            with runs.part(sent, "saved view"):
                runs.client.set_experiment_tag(runs.experiment, *links.saved_view(self._search))
            sent.has_params = True
            self._save()
        if is_live and sent.status != "RUNNING":
            runs.set_status(sent, "RUNNING", None)
            self._save()

    def publish_if_due(self) -> None:
        if time.monotonic() >= self._next_publication:
            self._publish(SearchState.RUNNING)

    def close(self, state: SearchState, render: Render | None) -> None:
        runs, sent, search = self._runs, self.sent, self._search
        if outcome := search.outcome():
            self._log_outcome(outcome)
        if render:
            with runs.part(sent, "report.html"):
                page = render(search, search.derived()).encode()
                runs.artifacts(sent.artifact_uri).attach({"report.html": page})
        sent.status = _STATUS[state]  # So that what is published says that nothing is behind.
        try:
            self._publish(state)
            runs.set_status(sent, sent.status, search.record.header().ended)
        except BaseException:
            sent.status = "RUNNING"
            self._save()
            raise

    def _log_outcome(self, outcome: Outcome) -> None:
        """A test metric's own name is for the model's own score, and never for a mean."""
        runs, sent, header = self._runs, self.sent, self._search.record.header()
        scores = self._search.model_test()
        for name, test in outcome.test.items():
            if test.margin is not None:
                scores |= {f"{name}.mean_of_seeds": test.mean, f"{name}.margin": test.margin}
        ended = header.ended or header.created
        runs.log(sent, [point(name, value, ended, 0) for name, value in scores.items()])
        runs.attach(sent, "outcome.json", json.dumps(asdict(outcome), indent=2).encode())
        if self._search.folder.model.exists() and sent.model_uri is None:
            with runs.part(sent, "model"):
                sent.model_uri = models.log(runs, sent, self._search, outcome)

    def _publish(self, state: SearchState) -> None:
        """Lets machines that share no disk with this one read the search, at a bounded cost."""
        began, search = time.monotonic(), self._search
        self._save()
        if self._is_shared:
            self._runs.attach(self.sent, snapshots.FILE, snapshots.pack(search))
            self._save()
        status = replace(search.status(), state=state, as_of=time.time(), bytes=search.size())
        brief = replace(status, message=(status.message or "")[-600:] or None)
        link = links.to_trials(self._runs.experiment, search.id)
        tags = {
            "rung.state": state.value,
            snapshots.STATUS_TAG: json.dumps(asdict(brief), ensure_ascii=False),
            **self._runs.description(self.sent, descriptions.of_search(search, status, link)),
        }
        points = []
        if search.kind == "search" and status.score is not None:
            best, points = search.best(), self._new_bests()
            tags |= {"rung.best_trial": str(best.number), "rung.best_run": str(best.run_id)}
            tags["rung.best_params"] = json.dumps(best.params)
        self._runs.log(self.sent, points, tags=tags)
        self._best = points[-1] if points else self._best
        self._save()
        spent = time.monotonic() - began
        self._next_publication = time.monotonic() + max(PUBLISH_SECONDS, 50 * spent)

    def _new_bests(self) -> list[Metric]:
        """By the epochs of all trials together. The curve falls back if a leader diverges."""
        by_step = {round(best.epochs): best.score for best in best_so_far(self._search)}
        last, now = self._best, time.time()
        new = {step: score for step, score in by_step.items() if not last or step > last.step}
        if last and by_step and not new and (score := by_step[max(by_step)]) != last.value:
            new = {last.step + 1: score}
        return [point(_BEST, score, now, step) for step, score in new.items()]

    def _save(self) -> None:
        self._search.mirror_state.put(PARENT, self.sent)
