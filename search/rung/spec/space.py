"""The search space: which values each parameter may take, and when it applies."""

import graphlib
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Any

from rung.params import Params, identity, is_number, lookup, merged

Point = dict[str, float]
"""Where a config lies: for each searched parameter that applies, a number or a choice's index."""

MAX_CASES = 200_000
"""Counting the configs may tell apart this many cases of which conditions hold."""
COUNTLESS = 10**100
"""This many configs are as good as infinitely many."""


@dataclass(frozen=True)
class Choice:
    """One of a list of values. A constant is a choice of one."""

    values: Sequence[Any]
    probabilities: Sequence[float] | None = None
    """How likely each is to be drawn, if they are not all alike."""

    @property
    def size(self) -> float:
        return len(self.values)

    def coordinates(self) -> Iterator[float]:
        return iter(range(len(self.values)))

    def value_at(self, coordinate: float) -> Any:
        return self.values[int(coordinate)]

    def locate(self, value: Any) -> float | None:
        return self._indices.get(identity(value))

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {identity(value): index for index, value in reversed(list(enumerate(self.values)))}

    def __str__(self) -> str:
        return " | ".join(identity(value) for value in self.values)


@dataclass(frozen=True)
class Shape:
    """How values are drawn from `start` to `end`, before they are rounded to a range's steps."""

    kind: str
    """uniform, normal or beta."""
    start: float
    end: float
    log: bool
    first: float
    second: float
    """Its mean and its standard deviation, or a beta distribution's a and b."""


@dataclass(frozen=True)
class Range:
    """Numbers from `low` to `high`, both included. `step` is None only if it is continuous."""

    low: float
    high: float
    log: bool = False
    step: float | None = None
    integer: bool = False
    shape: Shape | None = None
    """None if all parts of the range are equally likely, on its own scale."""

    @property
    def size(self) -> float:
        if self.step is None:
            return math.inf
        return int((exact(self.high) - exact(self.low)) / exact(self.step)) + 1

    def coordinates(self) -> Iterator[float]:
        return (self.value_at(self.low + i * (self.step or 0)) for i in range(int(self.size)))

    def value_at(self, coordinate: float) -> Any:
        """The nearest value of the range, without floating-point dust such as 0.30000000004."""
        value = min(max(float(coordinate), self.low), self.high)
        if self.step is None:
            return float(value)
        steps = min(round((value - self.low) / self.step), int(self.size) - 1)
        return (int if self.integer else float)(exact(self.low) + steps * exact(self.step))

    def locate(self, value: Any) -> float | None:
        return self.value_at(value) if is_number(value) and self.value_at(value) == value else None

    def scaled(self, value: float) -> float:
        """The value on the range's own scale, on which it is sampled and drawn evenly."""
        return math.log(value) if self.log else value

    def place(self, value: float) -> float:
        """0 at `low` and 1 at `high`, on the range's own scale."""
        start = self.scaled(self.low)
        return (self.scaled(value) - start) / ((self.scaled(self.high) - start) or 1)

    def __str__(self) -> str:
        shape, is_log = self.shape, self.shape.log if self.shape else self.log
        scale = ", log scale" if is_log else ""
        scale += f", step {self.step:g}" if self.step and (shape or not is_log) else ""
        if shape and shape.kind != "uniform":
            scale += f", {shape.kind}({shape.first:g}, {shape.second:g})"
        return f"{'integers ' if self.integer else ''}{self.low:g} to {self.high:g}{scale}"


def exact(number: float) -> Decimal:
    return Decimal(str(number))


@dataclass(frozen=True)
class Parameter:
    name: str
    """Dotted, if it is nested."""
    domain: Choice | Range
    when: Mapping[str, Choice] = field(default_factory=dict)
    """It applies only while each of these other parameters has one of the given values."""

    def applies(self, values: Mapping[str, Any]) -> bool:
        return all(
            name in values and allowed.locate(values[name]) is not None
            for name, allowed in self.when.items()
        )

    def __str__(self) -> str:
        conditions = " and ".join(f"{name} is {allowed}" for name, allowed in self.when.items())
        return f"{self.domain}, when {conditions}" if conditions else str(self.domain)


@dataclass(frozen=True)
class Space:
    parameters: Sequence[Parameter]
    """Each comes after those that its `when` names."""

    @cached_property
    def searched(self) -> list[Parameter]:
        """The parameters that have more than one value."""
        return [p for p in self.parameters if p.domain.size > 1]

    @cached_property
    def is_even(self) -> bool:
        """Whether no parameter makes some of its values likelier than others."""
        domains = (p.domain for p in self.searched)
        return not any(d.probabilities if isinstance(d, Choice) else d.shape for d in domains)

    def draw(self, pick: Callable[[Parameter], float]) -> Params:
        """One config. `pick` gives a coordinate for each searched parameter that applies."""
        values: Params = {}
        for p in self.parameters:
            if p.applies(values):
                only = p.domain.size == 1
                values[p.name] = p.domain.value_at(
                    next(p.domain.coordinates()) if only else pick(p)
                )
        return merged({}, values)

    def locate(self, params: Params) -> Point:
        """The coordinates of `params`, leaving out values that are absent or outside the space."""
        point: Point = {}
        for p in self.searched:
            try:
                coordinate = p.domain.locate(lookup(params, p.name))
            except KeyError:
                continue
            if coordinate is not None:
                point[p.name] = coordinate
        return point

    @cached_property
    def size(self) -> float:
        """How many configs there are: an integer, or infinity.

        Configs are not listed. Those that have ruled out the same later parameters are one case,
        held as a bit mask, so conditions that have nothing to do with each other do not multiply.
        """
        bits = {p.name: 1 << index for index, p in enumerate(self.parameters)}
        dependents = defaultdict(list)
        for p in self.parameters:
            for name in p.when:
                dependents[name].append(p)
        counts: dict[int, float] = {0: 1}
        cases = 0
        for p in self._depth_first():
            everything = sum(bits[other.name] for other in dependents[p.name])
            outcomes = _outcomes(p, dependents[p.name], bits)
            if (cases := cases + len(counts) * len(outcomes)) > MAX_CASES:
                raise OverflowError(f"over the limit of {MAX_CASES:,} cases")
            before, counts = counts, defaultdict(int)
            for ruled_out, count in before.items():
                for kept, ways in ({0: 1} if ruled_out & bits[p.name] else outcomes).items():
                    case = (ruled_out & ~bits[p.name]) | (everything & ~kept)
                    total = counts[case] + count * ways
                    counts[case] = total if total < COUNTLESS else math.inf
        return counts[0]

    def _depth_first(self) -> Iterator[Parameter]:
        """Each parameter straight after the last that its `when` names."""
        named = {p.name: p for p in self.parameters}
        sorter = graphlib.TopologicalSorter({p.name: p.when for p in self.parameters})
        sorter.prepare()
        ready: list[str] = []
        while sorter.is_active():
            ready += sorter.get_ready()
            sorter.done(name := ready.pop())
            yield named[name]

    def cells(self) -> Iterator[Params]:
        """Every config of a finite space, once."""
        return (merged({}, values) for values in _combinations(self.parameters))


def _outcomes(
    decider: Parameter, dependents: Sequence[Parameter], bits: Mapping[str, int]
) -> dict[int, float]:
    """For each set of dependents, as a mask, how many of the decider's values allow just those."""
    allowed: dict[float, int] = defaultdict(int)
    for p in dependents:
        for value in p.when[decider.name].values:
            if (coordinate := decider.domain.locate(value)) is not None:
                allowed[coordinate] |= bits[p.name]
    others = decider.domain.size - len(allowed)
    return {**Counter(allowed.values()), **({0: others} if others else {})}


def _combinations(parameters: Sequence[Parameter]) -> list[Params]:
    rows: list[Params] = [{}]
    for p in parameters:
        values = [p.domain.value_at(c) for c in p.domain.coordinates()]
        rows = [
            extended
            for row in rows
            for extended in ([{**row, p.name: v} for v in values] if p.applies(row) else [row])
        ]
    return rows
