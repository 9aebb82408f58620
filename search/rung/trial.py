"""The words that every part of Rung shares: a trial, its states and its scores."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from rung.params import Params


class State(StrEnum):
    RUNNING = "running"
    PAUSED = "paused"
    COMPLETED = "completed"
    STOPPED = "stopped"
    DIVERGED = "diverged"
    FAILED = "failed"
    TIMED_OUT = "timed_out"
    CANCELLED = "cancelled"

    @property
    def can_resume(self) -> bool:
        return self in (State.RUNNING, State.PAUSED, State.CANCELLED)

    @property
    def can_win(self) -> bool:
        return self not in (State.DIVERGED, State.FAILED)


class Score(NamedTuple):
    """How good one epoch was. Lower is better in every field, and so for the whole tuple."""

    violation: float
    """How far the constraints are missed; 0 when all hold."""
    losses: tuple[float, ...]
    """One finite value for each objective, negated where the goal is to maximize."""


@dataclass
class Trial:
    """One config and its progress, as the planner sees it."""

    number: int
    params: Params
    variant: str | None = None
    state: State = State.RUNNING
    curve: list[Score | None] = field(default_factory=list)
    """One entry for each finished epoch; None where the epoch gave no finite objective."""

    def best(self, up_to: int | None = None) -> tuple[Score, int] | None:
        """The best score of the first `up_to` epochs and its epoch, the earliest on a tie."""
        scored = ((s, epoch) for epoch, s in enumerate(self.curve[:up_to], 1) if s is not None)
        return min(scored, default=None)
