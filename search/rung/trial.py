"""The words that every part of Rung shares: a trial, its states, its reports and its scores."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, NamedTuple, Self

from rung.params import Params

Metrics = dict[str, float]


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


def mean_score(scores: Sequence[Score]) -> Score:
    """The score of a config over its seeds."""
    columns = zip(*((score.violation, *score.losses) for score in scores), strict=True)
    violation, *losses = (sum(value / len(scores) for value in column) for column in columns)
    return Score(violation, tuple(losses))


class Report(NamedTuple):
    """One point of a trial's curve."""

    epoch: float
    """How far the trial had got: a whole number, unless its code reports fractions."""
    time: float
    metrics: Metrics
    score: Score | None
    """None if the objective was not reported, or was not finite."""


class Change(NamedTuple):
    """After this epoch a trial trains with these parameters, from the state of that `trial`."""

    epoch: float
    params: Params
    trial: int | None = None


@dataclass
class Trial:
    """One config and its progress."""

    number: int
    params: Params
    variant: str | None = None
    state: State = State.RUNNING
    error: str | None = None
    epochs: float = 0
    """The epoch of its latest report."""
    best_epoch: float | None = None
    score: Score | None = None
    """That of its best epoch, the earliest on a tie."""
    metrics: Metrics = field(default_factory=dict)
    """The most recent value of each metric as of the best epoch."""
    kept_epoch: float | None = None
    """The epoch of the trial's checkpoint: the best of those that gave one."""
    resume_epoch: float | None = None
    """The epoch of the checkpoint to resume from."""
    seconds: float = 0.0
    started: float | None = None
    ended: float | None = None
    on_worker: bool = False
    program: int = 0
    source: dict[str, Any] | None = None
    """The `search`, `trial` and `run_id` that this trial repeats or continues."""
    until: float | None = None
    """Set when training on all the data: end at this epoch, as nothing can be scored."""
    attempt: int = 0
    """How often it was started afresh after failing."""
    repeated: float = 0
    """Epochs that were trained a second time, for want of a checkpoint or a parked process."""
    is_provisional: bool = False
    """Its score is that of its reports, and the value that it will return is to replace that."""
    attributes: dict[str, Any] = field(default_factory=dict)
    """What an Optuna objective has set with `set_user_attr`."""
    is_added: bool = False
    """Someone asked for it while the search ran."""
    changes: list[Change] = field(default_factory=list)
    cleared: float = 0
    """In a population, the epoch of the last generation that it was let past."""
    revision: int = 0
    curve: list[Report] = field(default_factory=list)
    """Empty unless it was asked for: most readers need only the fields above."""

    def add(self, report: Report) -> None:
        """Extends the curve, and keeps the best epoch current."""
        self.curve.append(report)
        self.epochs = report.epoch
        if report.score and (self.score is None or report.score < self.score):
            self.score, self.best_epoch = report.score, report.epoch

    def params_after(self, epoch: float) -> Params:
        return next((c.params for c in reversed(self.changes) if c.epoch <= epoch), self.params)

    def retract(self) -> None:
        """Takes back the latest report, so that a fuller one can take its place."""
        curve = self.curve[:-1]
        self.curve.clear()
        self.epochs, self.score, self.best_epoch = 0, None, None
        for report in curve:
            self.add(report)

    def interrupted(self) -> Self:
        """The trial as it stands once its search is no longer running."""
        if self.state is State.RUNNING:
            return replace(self, state=State.CANCELLED, on_worker=False)
        return replace(self, on_worker=False) if self.on_worker else self
