"""The things that vary between configs, each laid out along a line from 0 to 1."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rung.params import identity, is_number
from rung.report import wording
from rung.spec.space import Choice, Range

UNUSED: Any = object()
"""The value of a conditional parameter where it does not apply."""

UNUSED_PLACE = -0.15


@dataclass(frozen=True)
class Axis:
    name: str
    values: Sequence[Any]
    """One for each config, in the leaderboard's order."""
    domain: Choice | Range | None = None

    @cached_property
    def texts(self) -> list[str]:
        return ["" if value is UNUSED else wording.setting(value) for value in self.values]

    @cached_property
    def _keys(self) -> list[str | None]:
        return [None if value is UNUSED else identity(value) for value in self.values]

    @cached_property
    def _levels(self) -> dict[str | None, Any]:
        """The values that occur: numbers rising, anything else in the spec's order."""
        found = {key: value for key, value in zip(self._keys, self.values, strict=True) if key}
        if all(map(is_number, found.values())):
            return dict(sorted(found.items(), key=lambda item: item[1]))
        declared = map(identity, self.domain.values if isinstance(self.domain, Choice) else [])
        return {key: found[key] for key in (*declared, *found) if key in found}

    @cached_property
    def level_names(self) -> list[str]:
        names = [wording.setting(value) for value in self._levels.values()]
        return [*names, "not used"] if None in self._keys else names

    @cached_property
    def levels(self) -> list[int]:
        """For each config, the index of its value in `level_names`."""
        index = {key: level for level, key in enumerate(self._levels)}
        return [index.get(key, len(index)) for key in self._keys]

    @cached_property
    def is_numeric(self) -> bool:
        return all(value is UNUSED or is_number(value) for value in self.values)

    @cached_property
    def _range(self) -> Range | None:
        """The range, if it has too many values to name each."""
        if not isinstance(self.domain, Range) or self.domain.size <= 9 or not self.is_numeric:
            return None
        low, high = self.domain.low, self.domain.high
        return self.domain if all(v is UNUSED or low <= v <= high for v in self.values) else None

    @cached_property
    def places(self) -> list[float]:
        """Where each config lies. Those to which the parameter does not apply lie below 0."""
        if span := self._range:
            return [UNUSED_PLACE if v is UNUSED else span.place(v) for v in self.values]
        return [self._level_place(level) for level in self.levels]

    def _level_place(self, level: int) -> float:
        used = len(self._levels)
        return UNUSED_PLACE if level == used else 0.5 if used == 1 else level / (used - 1)

    @cached_property
    def marks(self) -> list[tuple[float, str]]:
        """The places to label, with their labels."""
        if span := self._range:
            marks = [(span.place(value), f"{value:g}") for value in _round_values(span)]
        else:
            names = self.level_names[: len(self._levels)]
            marks = [(self._level_place(level), name) for level, name in enumerate(names)]
            marks = marks[:: math.ceil(len(marks) / 12) or 1]
        return [(UNUSED_PLACE, "not used"), *marks] if UNUSED in self.values else marks


def _round_values(span: Range) -> list[float]:
    """Both ends of the range, and a few round numbers between them."""
    if span.log and span.high / span.low > 20:
        powers = range(math.ceil(math.log10(span.low)), math.floor(math.log10(span.high)) + 1)
        inner = [10.0**power for power in powers[:: math.ceil(len(powers) / 5)]]
    else:
        width = span.high - span.low
        unit = 10.0 ** math.floor(math.log10(width / 5))
        step = next(unit * times for times in (1, 2, 5, 10) if width / (unit * times) <= 5.01)
        inner = [step * (math.ceil(span.low / step) + index) for index in range(6)]
    return [span.low, *(v for v in inner if 0.12 < span.place(v) < 0.88), span.high]
