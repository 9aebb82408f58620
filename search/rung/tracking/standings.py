"""Rung's ranking in the form that MLflow's table can sort and show."""

import math
import sys
from dataclasses import dataclass

from rung.results.ranking import Candidate, on_front
from rung.results.search import Search
from rung.spec.goal import Goal
from rung.trial import Trial

WINNER_TAG, PARETO_TAG, CONSTRAINTS_TAG = "rung.winner", "rung.pareto", "rung.constraints"


@dataclass(frozen=True)
class Standing:
    score: float | None
    """Its config's score, if sorting by that puts it in its place. None if it cannot win."""
    tags: dict[str, str]


def standings(search: Search, candidates: list[Candidate]) -> dict[int, Standing]:
    """By trial. MLflow puts the later of two equal runs first, so ties differ in the last digit."""
    goal, found = search.spec.goal, {}
    front = {c.leader.number for c in on_front(candidates)} if len(goal.objectives) > 1 else None
    worst = shown = -math.inf
    for candidate in candidates:
        loss = candidate.score.losses[0] if candidate.score and candidate.can_win else None
        if loss is not None and loss < worst:  # Some of its seeds are unfinished.
            loss = None
        for trial in candidate.trials:
            is_winner = candidate.can_win and trial is candidates[0].leader
            tags = {WINNER_TAG: "yes" if is_winner else "no"}
            if front is not None:
                tags[PARETO_TAG] = "front" if candidate.leader.number in front else "no"
            if goal.constraints:
                tags[CONSTRAINTS_TAG] = _constraints(goal, candidate.trials)
            if loss is not None:
                worst, shown = loss, loss if loss > shown else _just_above(shown)
            found[trial.number] = Standing(
                None if loss is None else goal.objectives[0].loss(shown), tags
            )
    return found


def _just_above(value: float) -> float:
    return value + max(math.ulp(value), sys.float_info.min)  # Databases refuse smaller numbers.


def _constraints(goal: Goal, seeds: list[Trial]) -> str:
    if not (scored := [trial for trial in seeds if trial.score]):
        return "unknown"
    missed = [
        str(constraint)
        for constraint in goal.constraints
        if any(constraint.violation(trial.metrics.get(constraint.name)) for trial in scored)
    ]
    return f"misses {', '.join(missed)}" if missed else "met"
