"""The search space: which values each parameter may take, and when it applies."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Any

from rung.params import Params, identity, lookup, merged

Point = dict[str, float]
"""Where a config lies: for each searched parameter that applies, a number or a choice's index."""


@dataclass(frozen=True)
class Choice:
    """One of a list of values. A constant is a choice of one."""

    values: Sequence[Any]

    @property
    def size(self) -> float:
        return len(self.values)

    def coordinates(self) -> Iterator[float]:
        return iter(range(len(self.values)))

    def value_at(self, coordinate: float) -> Any:
        return self.values[int(coordinate)]

    def locate(self, value: Any) -> float | None:
        known = [identity(v) for v in self.values]
        return known.index(identity(value)) if identity(value) in known else None

    def __str__(self) -> str:
        return " | ".join(identity(value) for value in self.values)


@dataclass(frozen=True)
class Range:
    """Numbers from `low` to `high`, both included. `step` is None only if it is continuous."""

    low: float
    high: float
    log: bool = False
    step: float | None = None
    integer: bool = False

    @property
    def size(self) -> float:
        if self.step is None:
            return math.inf
        return int((_exact(self.high) - _exact(self.low)) / _exact(self.step)) + 1

    def coordinates(self) -> Iterator[float]:
        return (self.value_at(self.low + i * (self.step or 0)) for i in range(int(self.size)))

    def value_at(self, coordinate: float) -> Any:
        """The nearest value of the range, without floating-point dust such as 0.30000000004."""
        value = min(max(float(coordinate), self.low), self.high)
        if self.step is None:
            return float(value)
        steps = min(round((value - self.low) / self.step), int(self.size) - 1)
        return (int if self.integer else float)(_exact(self.low) + steps * _exact(self.step))

    def locate(self, value: Any) -> float | None:
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        return self.value_at(value) if is_number and self.value_at(value) == value else None

    def __str__(self) -> str:
        scale = ", log scale" if self.log else f", step {self.step:g}" if self.step else ""
        return f"{'integers ' if self.integer else ''}{self.low:g} to {self.high:g}{scale}"


def _exact(number: float) -> Decimal:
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


@dataclass(frozen=True)
class Space:
    parameters: Sequence[Parameter]
    """Each comes after those that its `when` names."""

    @cached_property
    def searched(self) -> list[Parameter]:
        """The parameters that have more than one value."""
        return [p for p in self.parameters if p.domain.size > 1]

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
        """How many configs there are: an integer, or infinity."""
        deciding = {name for p in self.parameters for name in p.when}
        others = [p for p in self.parameters if p.name not in deciding]
        return sum(
            math.prod(p.domain.size for p in others if p.applies(values))
            for values in _combinations([p for p in self.parameters if p.name in deciding])
        )

    def cells(self) -> Iterator[Params]:
        """Every config of a finite space, once."""
        return (merged({}, values) for values in _combinations(self.parameters))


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
