"""Where the rungs of a search stand, and about what it will cost."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Self

from rung.spec.model import DEFAULT_EPOCHS, Spec
from rung.spec.space import Choice
from rung.trial import Score, Trial

_TRUSTING_REDUCTION = 8
"""About the fewest that pass a rung when early epochs settle the ranking: one in this many."""
_DOUBTING_REDUCTION = 1.15
"""About the most that pass when they say nothing of it."""
_CLIMBING = 0.4
"""When later trials keep beating earlier ones, `reduction` acts as if raised to this power."""


class Arrival(NamedTuple):
    """A trial at a rung, which it reaches with its first score at or after the rung's epoch."""

    epoch: float
    time: float
    best: Score


@dataclass(frozen=True)
class Rungs:
    epochs: tuple[float, ...]
    """Where trials are compared. Empty without early stopping."""
    length: float
    """The most that a trial trains, as far as is known."""

    @classmethod
    def of(cls, spec: Spec, first: float = 1, length: float | None = None) -> Self:
        """`first` is the epoch of the search's first score."""
        length, rungs = length or max(lengths(spec)), list[float]()
        if spec.method == "pbt":
            interval = spec.interval or max(1, (spec.epochs or DEFAULT_EPOCHS) // 10)
            rungs = list(range(interval, math.ceil(length), interval))
        elif spec.early_stopping:
            epoch = spec.early_stopping.grace or first
            while epoch < length:
                rungs.append(epoch)
                epoch *= spec.early_stopping.spacing
        return cls(tuple(rungs), length)

    def arrivals(self, trial: Trial) -> list[Arrival]:
        """One for each rung that the trial has reached, the lowest first."""
        found: list[Arrival] = []
        best = None
        for epoch, time, _, score in trial.curve if self.epochs else ():
            best = min(best, score) if best and score else best or score
            while score and best and epoch >= self.epochs[len(found)]:
                found.append(Arrival(epoch, time, best))
                if len(found) == len(self.epochs):
                    return found
        return found

    def is_reached_by_latest(self, trial: Trial) -> bool:
        """Whether the trial's latest report brought it to a rung."""
        scored = (report.epoch for report in reversed(trial.curve) if report.score)
        latest, before = next(scored, 0), next(scored, 0)
        return latest == trial.epochs and any(before < rung <= latest for rung in self.epochs)


def full_epochs(spec: Spec) -> int:
    """What the search would cost without early stopping."""
    return round(spec.budget * spec.repeats * _mean_length(spec))


def epoch_range(spec: Spec) -> tuple[int, int]:
    """About the least and the most that the search trains. Which, depends on its curves."""
    if spec.early_stopping is None:
        return full_epochs(spec), full_epochs(spec)
    if reduction := spec.early_stopping.reduction:
        return _cost(spec, 1.5 * reduction, 0.5), _cost(spec, reduction**_CLIMBING, 2)
    return _cost(spec, _TRUSTING_REDUCTION, 0.5), _cost(spec, _DOUBTING_REDUCTION, 1)


def expected_epochs(spec: Spec) -> int:
    return round(math.sqrt(math.prod(epoch_range(spec))))


def _cost(spec: Spec, reduction: float, overtaken: float) -> int:
    """Besides their share, some `overtaken` early leaders pass each rung."""
    length, trials = _mean_length(spec), spec.budget * spec.repeats
    in_full = min(len(spec.start_with), trials)
    total, climbing = in_full * length, float(trials - in_full)
    for start, end in pairwise([0, *(e for e in Rungs.of(spec).epochs if e < length), length]):
        total += climbing * (end - start)
        climbing = min(max(climbing / reduction + overtaken, 1), climbing)
    return math.ceil(total)


def _mean_length(spec: Spec) -> float:
    return sum(known := lengths(spec)) / len(known)


def lengths(spec: Spec) -> list[int]:
    """The lengths that trials may have; of a range, its two ends."""
    searched: list[Any] = [spec.config({})["epochs"]]
    for p in spec.space.parameters:
        if p.name == "epochs" and spec.varies_epochs:
            domain = p.domain
            ends = domain.values if isinstance(domain, Choice) else [domain.low, domain.high]
            searched = [int(end) for end in ends] + (searched if p.when else [])
    return [changes.get("epochs", n) for changes in spec.changes.values() for n in searched]
