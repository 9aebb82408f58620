"""The one meaning of best, shared by the leaderboard, MLflow, `best` and `retrain`."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from rung.params import identity
from rung.results.pareto import pareto_front
from rung.results.statistics import Estimate
from rung.spec.goal import Goal
from rung.spec.model import Spec
from rung.trial import Score, State, Trial, mean_score


@dataclass(frozen=True)
class Candidate:
    """One config: a single trial or, with repeats, one trial for each seed."""

    trials: list[Trial]
    """The best first."""
    score: Score | None
    """The mean over the seeds. None if it cannot win, as when any seed diverged or failed."""

    @property
    def leader(self) -> Trial:
        return self.trials[0]

    @property
    def can_win(self) -> bool:
        return self.score is not None and not self.score.violation

    def estimate(self, goal: Goal) -> Estimate | None:
        """Its score over its seeds, as the trainable reported it."""
        if self.score is None:
            return None
        return Estimate.of([goal.value(e.score) for e in self.trials if e.score])


def rank(trials: Iterable[Trial], *, over_seeds: bool) -> list[Candidate]:
    """The best first: feasible, then infeasible, then those that cannot win. Ties: the earlier."""
    groups: dict[object, list[Trial]] = defaultdict(list)
    for trial in trials:
        if over_seeds:
            config = {name: value for name, value in trial.params.items() if name != "seed"}
            groups[identity([config, trial.program, trial.variant])].append(trial)
        else:
            groups[trial.number].append(trial)
    candidates = [_candidate(group) for group in groups.values()]
    return sorted(candidates, key=lambda candidate: _place(candidate, over_seeds))


def on_front(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Those that can win, and that no other beats on every objective."""
    winners = [(c, c.score.losses) for c in candidates if c.score and c.can_win]
    return [winners[index][0] for index in pareto_front([losses for _, losses in winners])]


def why_no_winner(candidates: list[Candidate], spec: Spec) -> str:
    trials = [trial for candidate in candidates for trial in candidate.trials]
    if any(candidate.score for candidate in candidates):
        return f"no trial met the constraints ({', '.join(spec.constraints)})"
    states = Counter(trial.state for trial in trials)
    if not states or any(state.can_resume for state in states):
        return "no trial has a score yet"
    counts = " and ".join(f"{count} {state}" for state, count in states.items())
    summary = f"every trial {next(iter(states))}" if len(states) == 1 else f"trials: {counts}"
    errors = Counter(trial.error for trial in trials if trial.error)
    return f"{summary}\n\n{errors.most_common(1)[0][0]}" if errors else summary


def _candidate(trials: list[Trial]) -> Candidate:
    trials = sorted(trials, key=_trial_place)
    scores = [trial.score for trial in trials if trial.score]
    if not scores or not all(trial.state.can_win for trial in trials):
        return Candidate(trials, None)
    return Candidate(trials, mean_score(scores))


def _trial_place(trial: Trial) -> tuple[object, ...]:
    return not trial.state.can_win, trial.score is None, trial.score or (), trial.number


def _place(candidate: Candidate, over_seeds: bool) -> tuple[object, ...]:
    if candidate.score is None:
        return (True, *_trial_place(candidate.leader))
    # One lucky seed of an unfinished config must not outrank a whole mean.
    is_partial = over_seeds and any(trial.state != State.COMPLETED for trial in candidate.trials)
    is_partial |= any(trial.is_provisional for trial in candidate.trials)
    first = min(trial.number for trial in candidate.trials)
    return False, candidate.score.violation, is_partial, candidate.score.losses, first
