"""What counts as good: the objectives, the constraints, and the score they give an epoch."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from rung.trial import Report, Score


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, strict=True, use_attribute_docstrings=True, defer_build=True
    )


class Metric(Section):
    name: str = Field(min_length=1)
    """A name that the trainable reports."""
    goal: Literal["maximize", "minimize"]
    target: float | None = None
    """End the search once a trial is at least this good."""

    def loss(self, value: float) -> float:
        """The value turned so that lower is better. Turning it again gives the value back."""
        return -value if self.goal == "maximize" else value

    def __str__(self) -> str:
        return f"{self.goal} {self.name}"


@dataclass(frozen=True)
class Constraint:
    name: str
    operator: str
    bound: float

    @classmethod
    def parse(cls, text: str) -> Self:
        number = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
        match = re.fullmatch(rf"([^<>]+)([<>]=?) *({number})", text.strip())
        if not match:
            raise ValueError(f"{text!r} is not a constraint, such as `latency_ms <= 5`")
        return cls(match[1].strip(), match[2], float(match[3]))

    def violation(self, value: float | None) -> float:
        """0 if it holds, else the miss as a share of the bound. An unknown value misses."""
        if value is None or not math.isfinite(value):
            return 1.0
        excess = value - self.bound if "<" in self.operator else self.bound - value
        if excess < 0 or (excess == 0 and "=" in self.operator):
            return 0.0
        return max(excess / (abs(self.bound) or 1), 1e-12)

    def __str__(self) -> str:
        return f"{self.name} {self.operator} {self.bound:g}"


@dataclass(frozen=True)
class Goal:
    objectives: Sequence[Metric]
    """The first decides a trial's best epoch and its place on the leaderboard."""
    constraints: Sequence[Constraint]

    @property
    def names(self) -> list[str]:
        return [m.name for m in self.objectives] + [c.name for c in self.constraints]

    def diverged(self, metrics: Mapping[str, float]) -> bool:
        """Whether an objective is NaN or infinite. Other metrics may be undefined."""
        return any(not math.isfinite(metrics.get(m.name, 0)) for m in self.objectives)

    def score(self, metrics: Mapping[str, float], latest: Mapping[str, float]) -> Score | None:
        """The score of an epoch that reported `metrics`, or None if it has no first objective.

        `latest` has the trial's most recent value of every name, so that a latency or a size
        needs reporting only once.
        """
        if self.objectives[0].name not in metrics or self.diverged(metrics):
            return None
        if any(m.name not in latest for m in self.objectives):
            return None
        violation = sum(c.violation(latest.get(c.name)) for c in self.constraints)
        return Score(violation, tuple(m.loss(latest[m.name]) for m in self.objectives))

    def rescored(self, curve: Iterable[Report]) -> Iterator[Report]:
        """The curve of a trial that was trained for some other goal, scored by this one."""
        latest: dict[str, float] = {}
        for report in curve:
            latest |= report.metrics
            yield report._replace(score=self.score(report.metrics, latest))

    def value(self, score: Score) -> float:
        """The first objective, as the trainable reported it."""
        return self.objectives[0].loss(score.losses[0])

    def reached(self, score: Score) -> bool:
        """Whether there are targets and `score` meets all of them."""
        met = [
            loss <= m.loss(m.target)
            for m, loss in zip(self.objectives, score.losses, strict=True)
            if m.target is not None
        ]
        return bool(met) and all(met) and not score.violation
