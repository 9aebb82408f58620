"""A search as people read it, live or ended."""

from collections import Counter
from dataclasses import replace
from functools import cached_property

from rung.errors import InputError, SearchFailed
from rung.params import flatten, identity, merged
from rung.results.pareto import pareto_front
from rung.results.ranking import Candidate, rank, why_no_winner
from rung.results.statistics import Estimate
from rung.results.types import Outcome, Status, TrialResult
from rung.spec.model import BASELINE, Spec
from rung.store.folder import SearchFolder
from rung.store.mirror_state import PARENT, MirrorState
from rung.store.record import Record, SearchState
from rung.trial import State, Trial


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
        self._trials |= {trial.number: trial for trial in self.record.trials(revision)}
        return list(self._trials.values())

    def state(self) -> SearchState:
        state = self._heard or SearchState(self.record.header().state)
        if state != SearchState.RUNNING or self._heard or self.folder.is_held():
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
        changes = self._changes_from_baseline(candidates)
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
        winners = self.winners(top=len(self.recorded()))
        points = [candidate.score.losses for candidate in winners if candidate.score]
        numbers = {winners[index].leader.number for index in pareto_front(points)}
        return [trial for trial in self.trials() if trial.number in numbers]

    def trial(self, number: int) -> Trial:
        trials = self.recorded()
        if not 0 <= number < len(trials):
            raise InputError(f"{self.id} has no trial {number}; it has {len(trials)}, from 0")
        return trials[number]

    def curve(self, number: int) -> list[dict[str, float]]:
        """A trial's metrics, one mapping for each epoch."""
        return [epoch.metrics for epoch in self.record.curve(number)]

    def outcome(self) -> Outcome | None:
        """What a finished retraining, continuation or ensemble found."""
        if (stored := self.record.header().outcome) is None:
            return None
        outcome, sent = Outcome.from_json(stored), self.mirror_state.get(PARENT)
        return replace(outcome, run_id=sent.run_id, model_uri=sent.model_uri) if sent else outcome

    def status(self) -> Status:
        state, header, candidates = self.state(), self.record.header(), self.candidates()
        trials = [trial for candidate in candidates for trial in candidate.trials]
        sent = self.mirror_state.all()
        behind = sum(e.number not in sent or sent[e.number].revision < e.revision for e in trials)
        is_open = PARENT not in sent or sent[PARENT].status == "RUNNING"
        leader = self.estimate(candidates[0]) if candidates and candidates[0].can_win else None
        message = header.message
        if state == SearchState.DIED:
            message = f"its process died; `rung resume {self.id}` carries on"
        stopped = [trial for trial in trials if trial.state == State.STOPPED]
        longest = max((trial.epochs for trial in trials), default=0)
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
            epochs_saved=round(
                sum((self.spec.last_epoch(t.params) or longest) - t.epochs for t in stopped)
            ),
            run_id=sent[PARENT].run_id if PARENT in sent else None,
            mirror_behind=behind + (is_open and state != SearchState.RUNNING),
            mirror_trouble=self.mirror_state.trouble(),
            as_of=self.as_of,
            trusted_from=header.trusted_from,
        )

    def estimate(self, candidate: Candidate) -> Estimate | None:
        """A config's score over its seeds, in the metric's own sign."""
        return candidate.estimate(self.spec.goal)

    def _changes_from_baseline(self, candidates: list[Candidate]) -> dict[int, float]:
        if not self.spec.variants:
            return {}
        scored = [(c.leader, self.spec.goal.value(c.score)) for c in candidates if c.score]

        def cell(trial: Trial, changes: dict[str, object]) -> str:
            flat = flatten(merged(trial.params, changes))
            return identity(flat | {"seed": None} if self.spec.repeats > 1 else flat)

        baselines = {
            (name, cell(trial, changes)): score
            for trial, score in reversed(scored)
            if trial.variant == BASELINE
            for name, changes in self.spec.variants.items()
        }
        return {
            trial.number: score - baselines[key]
            for trial, score in scored
            if trial.variant != BASELINE and (key := (trial.variant, cell(trial, {}))) in baselines
        }

    def _result(self, e: Trial, over_seeds: Estimate | None, change: float | None) -> TrialResult:
        sent = self.mirror_state.get(e.number)
        checkpoint = None
        if e.kept_epoch is not None and self.as_of is None:
            checkpoint = self.folder.checkpoint(e.number, e.kept_epoch)
        return TrialResult(
            number=e.number,
            state=e.state,
            params=e.params,
            score=self.spec.goal.value(e.score) if e.score else None,
            best_epoch=e.best_epoch,
            epochs=e.epochs,
            run_id=sent.run_id if sent else None,
            error=e.error,
            metrics=e.metrics,
            seconds=e.seconds,
            checkpoint=str(checkpoint) if checkpoint else None,
            checkpoint_epoch=e.kept_epoch,
            feasible=e.score is not None and not e.score.violation,
            variant=e.variant,
            over_seeds=over_seeds,
            change=change,
        )
