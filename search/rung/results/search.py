"""A search as people read it, live or ended."""

import html
import json
import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from rung.errors import InputError, SearchFailed
from rung.results.collapse import collapse
from rung.results.frames import curve_columns, trial_columns
from rung.results.lineage import schedule
from rung.results.paired import Difference, against_baseline
from rung.results.ranking import Candidate, on_front, rank, why_no_winner
from rung.results.statistics import Estimate
from rung.results.timing import seconds_left
from rung.results.types import Outcome, Status, TrialResult
from rung.spec.model import Spec
from rung.store.folder import SearchFolder
from rung.store.home import UNREADABLE, Home, disk_use
from rung.store.mirror_state import PARENT, MirrorState, Sent
from rung.store.record import Record, SearchState
from rung.trial import State, Trial

if TYPE_CHECKING:
    import optuna
    import pandas

_ROWS_IN_A_NOTEBOOK = 10
_MISSING_AT_MOST = 5


class Search:
    """A handle on one record. Each call reads what is there now, and none writes.

    A copy fetched from MLflow has the time it is from, and the state last heard of.
    """

    def __init__(
        self, folder: SearchFolder, as_of: float | None = None, heard: SearchState | None = None
    ) -> None:
        self.folder, self.as_of, self._heard = folder, as_of, heard
        self.record = Record(folder.record)
        self.mirror_state = MirrorState(folder.mirror_state)
        header = self.record.header()
        self.id, self.kind = header.id, header.kind
        self._trials: dict[int, Trial] = {}

    def __repr__(self) -> str:
        status = self.status()
        return f"<Search {self.id}: {status.state}, {status.metric} {status.score}>"

    def _repr_html_(self) -> str:
        """How a notebook shows it: its state and its leaders."""
        status, frame = self.status(), self.to_dataframe(_ROWS_IN_A_NOTEBOOK)
        varied = [f"params.{parameter.name}" for parameter in self.spec.space.searched]
        goals = [f"metrics.{name}" for name in self.spec.goal.names[1:]]
        wanted = [
            "number",
            "variant",
            "state",
            "score",
            "over_seeds.mean",
            *goals,
            "epochs",
            *varied,
        ]
        table = frame[[name for name in wanted if name in frame]].dropna(axis=1, how="all")
        counts = ", ".join(f"{count} {state}" for state, count in sorted(status.trials.items()))
        title = f"{self.id}: {status.state}, to {self.spec.metric[0]}. Trials: {counts or 'none'}."
        return f"<p>{html.escape(title)}</p>{table.to_html(index=False, na_rep='', border=0)}"

    @cached_property
    def spec(self) -> Spec:
        return Spec.model_validate(self.record.header().spec)

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def is_over_seeds(self) -> bool:
        """Whether configs are ranked by their mean over seeds."""
        return self.spec.repeats > 1 or self.kind == "retrain"

    def recorded(self) -> list[Trial]:
        """The record's own rows, by trial number."""
        revision = max((trial.revision for trial in self._trials.values()), default=0)
        changed = {trial.number: trial for trial in self.record.trials(revision)}
        self._trials |= changed
        if changed and "spec" in vars(self) and self.spec.written_for == "optuna":
            del self.spec  # Its space may have grown.
        return list(self._trials.values())

    def state(self) -> SearchState:
        state = self._heard or SearchState(self.record.header().state)
        if state != SearchState.RUNNING or self._heard or self.folder.is_active():
            return state
        state = SearchState(self.record.header().state)  # It may have ended just now.
        return SearchState.DIED if state == SearchState.RUNNING else state

    def candidates(self) -> list[Candidate]:
        """The configs, the best first."""
        trials = self.recorded()
        if self.state() != SearchState.RUNNING:
            trials = [trial.interrupted() for trial in trials]
        return rank(trials, over_seeds=self.is_over_seeds)

    def trials(self, top: int | None = None) -> list[TrialResult]:
        """The leaderboard, the best first; with `top`, only that many configs."""
        candidates = self.candidates()
        changes = against_baseline(self.spec, candidates)
        results = []
        for candidate in candidates[:top]:
            over_seeds = self.estimate(candidate) if len(candidate.trials) > 1 else None
            change = changes.get(candidate.leader.number)
            results += [self._result(trial, over_seeds, change) for trial in candidate.trials]
        return results

    def winners(self, top: int = 1) -> list[Candidate]:
        """The best `top` configs that can win. Raises SearchFailed if there is none."""
        candidates = self.candidates()
        if winners := [candidate for candidate in candidates if candidate.can_win][:top]:
            return winners
        raise SearchFailed(f"{self.id} has no winner: {why_no_winner(candidates, self.spec)}")

    def best(self) -> TrialResult:
        """The winner: the leaderboard's first row."""
        self.winners()
        return self.trials(top=1)[0]

    def front(self) -> list[TrialResult]:
        """The winners that no other beats on every objective."""
        numbers = {c.leader.number for c in on_front(self.winners(top=len(self.recorded())))}
        return [trial for trial in self.trials() if trial.number in numbers]

    def trial(self, number: int) -> Trial:
        trials = self.recorded()
        if not 0 <= number < len(trials):
            raise InputError(f"{self.id} has no trial {number}; it has {len(trials)}, from 0")
        return trials[number]

    def curve(self, number: int) -> list[dict[str, float]]:
        """A trial's metrics, one mapping for each epoch."""
        return [epoch.metrics for epoch in self.record.curve(number)]

    def to_dataframe(self, top: int | None = None) -> "pandas.DataFrame":
        """The leaderboard, with flat columns such as `params.lr` and `metrics.val_loss`."""
        import pandas

        return pandas.DataFrame(trial_columns(self.trials(top)))

    def curves_dataframe(self, top: int | None = None) -> "pandas.DataFrame":
        """A row for each trial and epoch, with the same flat columns. The best trial is first."""
        import pandas

        curves = ((trial, self.record.curve(trial.number)) for trial in self.trials(top))
        return pandas.DataFrame(curve_columns(curves))

    def study(self, storage: Any = None) -> "optuna.Study":
        """The search as an Optuna study, with a trial for each config and the same winner.

        Given a `storage`, such as `sqlite:///study.db`, it is saved there under the search's id.
        """
        from rung.results.study import as_study

        return as_study(self.id, self.candidates(), self.spec, self.record, storage)

    def size(self) -> int:
        """Its bytes on the disk. MLflow's local checkpoints are the same files."""
        return disk_use(self.folder.path)

    def derived(self) -> list["Search"]:
        """The retrainings, continuations and ensembles here that draw on it, the oldest first."""
        home = Home.of(self.folder)
        return readable_searches(
            home, [h.id for h in reversed(home.headers()) if self.id in h.sources]
        )

    def model_trials(self) -> list[Trial]:
        """The trial whose weights are its model or, for an ensemble, the members."""
        if (stored := self.record.header().outcome) is None:
            return []
        if members := stored.get("members"):
            return [self.trial(member["trial"]) for member in members]
        return [self.trial(0) if self.trial(0).until else self.candidates()[0].leader]

    def model_test(self) -> dict[str, float]:
        """The model's own test scores, where its outcome has the means over several seeds."""
        means = (self.record.header().outcome or {}).get("test", {})
        if all(estimate["count"] == 1 for estimate in means.values()):
            return {name: estimate["mean"] for name, estimate in means.items()}
        with suppress(OSError, ValueError):  # A copy from MLflow has no such file.
            file = self.folder.evaluation(self.model_trials()[0].number) / "facts.json"
            return json.loads(file.read_bytes())["test"]
        return {}

    def outcome(self) -> Outcome | None:
        """What a finished retraining, continuation or ensemble found."""
        if (stored := self.record.header().outcome) is None:
            return None
        outcome, sent = Outcome.from_json(stored), self.mirror_state.get(PARENT)
        fault = collapse(self.spec.metric[0], self.model_trials(), self.model_test())
        outcome = replace(outcome, collapse=fault)
        return replace(outcome, run_id=sent.run_id, model_uri=sent.model_uri) if sent else outcome

    def status(self) -> Status:
        state, header, candidates = self.state(), self.record.header(), self.candidates()
        trials = [trial for candidate in candidates for trial in candidate.trials]
        sent = self.mirror_state.all()
        behind = sum(_is_behind(sent.get(trial.number), trial) for trial in trials)
        is_open = PARENT not in sent or sent[PARENT].status == "RUNNING"
        is_lacking = PARENT in sent and bool(sent[PARENT].missing)
        left = None
        if state is SearchState.RUNNING:
            left = seconds_left(self.spec, header, trials, self.as_of or time.time())
        leader = self.estimate(candidates[0]) if candidates and candidates[0].can_win else None
        message = header.message
        if state == SearchState.DIED:
            message = f"its process died; `rung resume {self.id}` carries on"
        stopped = [trial for trial in trials if trial.state == State.STOPPED]
        longest = max((trial.epochs for trial in trials), default=0)
        untrained = sum((self.spec.last_epoch(t.params) or longest) - t.epochs for t in stopped)
        repeated = sum(trial.repeated for trial in trials)
        return Status(
            id=self.id,
            name=self.name,
            kind=self.kind,
            state=state,
            message=message,
            created=header.created,
            metric=self.spec.metric[0].name,
            score=leader.mean if leader else None,
            trials=dict(Counter(trial.state.value for trial in trials)),
            planned=max(len(trials), self.spec.budget * self.spec.repeats),
            epochs=round(sum(trial.epochs for trial in trials)),
            epochs_saved=max(round(untrained - repeated), 0),
            epochs_repeated=round(repeated),
            run_id=sent[PARENT].run_id if PARENT in sent else None,
            mirror_behind=behind + (is_lacking or (is_open and state != SearchState.RUNNING)),
            mirror_trouble=self.mirror_state.trouble(),
            as_of=self.as_of,
            trusted_from=header.trusted_from,
            mirror_missing=_missing(sent),
            seconds_left=left,
            experiment_id=self.mirror_state.note("experiment"),
        )

    def estimate(self, candidate: Candidate) -> Estimate | None:
        """A config's score over its seeds, in the metric's own sign."""
        return candidate.estimate(self.spec.goal)

    def checkpoint_note(self, trial: Trial) -> str | None:
        """A warning for where a trial's checkpoint is not that of its best epoch."""
        if trial.best_epoch is None or trial.kept_epoch in (None, trial.best_epoch):
            return None
        score = self._checkpoint_score(trial)
        scored = "has no score" if score is None else f"scored {score:.5g}"
        return (
            f"The code saved nothing at epoch {trial.best_epoch:g}; the checkpoint is epoch "
            f"{trial.kept_epoch:g}'s, which {scored}."
        )

    def _checkpoint_score(self, trial: Trial) -> float | None:
        if trial.kept_epoch is None:
            return None
        score = trial.score
        if trial.kept_epoch != trial.best_epoch:
            reports = self.record.curve(trial.number, start=trial.kept_epoch)
            score = next((r.score for r in reports if r.epoch == trial.kept_epoch), None)
        return self.spec.goal.value(score) if score else None

    def _result(
        self, e: Trial, over_seeds: Estimate | None, change: Difference | None
    ) -> TrialResult:
        sent = self.mirror_state.get(e.number)
        checkpoint = None
        if e.kept_epoch is not None and self.as_of is None:
            checkpoint = self.folder.checkpoint(e.number, e.kept_epoch)
        steps = schedule(e, list(self._trials.values())) if e.changes else []
        return TrialResult(
            number=e.number,
            state=e.state,
            params=steps[-1].params if steps else e.params,
            score=self.spec.goal.value(e.score) if e.score else None,
            best_epoch=e.best_epoch,
            epochs=e.epochs,
            run_id=sent.run_id if sent else None,
            error=e.error,
            metrics=e.metrics,
            seconds=e.seconds,
            checkpoint=str(checkpoint) if checkpoint else None,
            checkpoint_epoch=e.kept_epoch,
            checkpoint_score=self._checkpoint_score(e),
            feasible=e.score is not None and not e.score.violation,
            variant=e.variant,
            over_seeds=over_seeds,
            change=change.mean if change else None,
            schedule=[step._asdict() for step in steps],
            verdict=change.verdict if change else None,
        )


def readable_searches(home: Home, ids: list[str] | None = None) -> list[Search]:
    """All of the home's, or those with these ids, without any whose record is damaged."""
    found = []
    for search_id in [header.id for header in home.headers()] if ids is None else ids:
        with suppress(*UNREADABLE):
            (search := Search(home.folder(search_id))).status()
            found.append(search)
    return found


def _is_behind(sent: Sent | None, trial: Trial) -> bool:
    return sent is None or sent.revision < trial.revision or bool(sent.missing)


def _missing(runs: dict[int, Sent]) -> list[str]:
    """Parts that are missing for one reason are told together."""
    owners: dict[tuple[str, str], list[str]] = {}
    for number, sent in sorted(runs.items()):
        for fault in sent.missing.items():
            owners.setdefault(fault, []).append(
                "the search" if number == PARENT else f"trial {number}"
            )
    return [
        f"{part} of {first}{f' and {len(others)} more' if others else ''}: {reason}"
        for (part, reason), (first, *others) in list(owners.items())[:_MISSING_AT_MOST]
    ]
