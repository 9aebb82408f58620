"""The one meaning of best, shared by the leaderboard, MLflow, `best` and `retrain`."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from rung.params import identity
from rung.results.statistics import Estimate
from rung.spec.goal import Goal
from rung.spec.model import Spec
from rung.store.record import Entry
from rung.trial import Score, State


@dataclass(frozen=True)
class Candidate:
    """One config: a single trial or, with repeats, one trial for each seed."""

    entries: list[Entry]
    """The best first."""
    score: Score | None
    """The mean over the seeds. None if it cannot win, as when any seed diverged or failed."""

    @property
    def leader(self) -> Entry:
        return self.entries[0]

    @property
    def can_win(self) -> bool:
        return self.score is not None and not self.score.violation

    def estimate(self, goal: Goal) -> Estimate | None:
        """Its score over its seeds, as the trainable reported it."""
        if self.score is None:
            return None
        return Estimate.of([goal.value(e.score) for e in self.entries if e.score])


def rank(entries: Iterable[Entry], *, over_seeds: bool) -> list[Candidate]:
    """The best first: feasible, then infeasible, then those that cannot win. Ties: the earlier."""
    groups: dict[object, list[Entry]] = defaultdict(list)
    for entry in entries:
        if over_seeds:
            config = {name: value for name, value in entry.params.items() if name != "seed"}
            groups[identity([config, entry.program, entry.variant])].append(entry)
        else:
            groups[entry.number].append(entry)
    candidates = [_candidate(group) for group in groups.values()]
    return sorted(candidates, key=lambda candidate: _place(candidate, over_seeds))


def why_no_winner(candidates: list[Candidate], spec: Spec) -> str:
    entries = [entry for candidate in candidates for entry in candidate.entries]
    if any(candidate.score for candidate in candidates):
        return f"no trial met the constraints ({', '.join(spec.constraints)})"
    states = Counter(entry.state for entry in entries)
    if not states or any(state.can_resume for state in states):
        return "no trial has a score yet"
    counts = " and ".join(f"{count} {state}" for state, count in states.items())
    summary = f"every trial {next(iter(states))}" if len(states) == 1 else f"trials: {counts}"
    errors = Counter(entry.error for entry in entries if entry.error)
    return f"{summary}\n\n{errors.most_common(1)[0][0]}" if errors else summary


def _candidate(entries: list[Entry]) -> Candidate:
    entries = sorted(entries, key=_entry_place)
    scores = [entry.score for entry in entries if entry.score]
    if not scores or not all(entry.state.can_win for entry in entries):
        return Candidate(entries, None)
    if len(scores) == 1:
        return Candidate(entries, scores[0])
    losses = tuple(map(statistics.fmean, zip(*(s.losses for s in scores), strict=True)))
    return Candidate(entries, Score(statistics.fmean(s.violation for s in scores), losses))


def _entry_place(entry: Entry) -> tuple[object, ...]:
    return not entry.state.can_win, entry.score is None, entry.score or (), entry.number


def _place(candidate: Candidate, over_seeds: bool) -> tuple[object, ...]:
    if candidate.score is None:
        return (True, *_entry_place(candidate.leader))
    # One lucky seed of an unfinished config must not outrank a whole mean.
    is_partial = over_seeds and any(entry.state != State.COMPLETED for entry in candidate.entries)
    first = min(entry.number for entry in candidate.entries)
    return False, candidate.score.violation, is_partial, candidate.score.losses, first
