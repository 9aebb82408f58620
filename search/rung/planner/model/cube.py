"""The search space as a unit cube, which is where the samplers work."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rung.params import Params, is_number, lookup
from rung.spec.space import Choice, Parameter, Point, Range, Space

Array = NDArray[np.floating[Any]]


class Cube:
    """One axis from 0 to 1 for each searched parameter. A uniform point is a uniform config."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self.names = [p.name for p in space.searched]
        self._axes = {p.name: _axis(p.domain) for p in space.searched}
        widths = [axis.width for axis in self._axes.values()]
        self.owners = np.repeat(np.arange(len(widths)), widths)
        """For each column of `features`, its axis."""
        self.is_ordered = np.array([axis.is_ordered for axis in self._axes.values()], bool)

    def config(self, point: Array) -> Params:
        coordinates = self.coordinates(point)
        return self._space.draw(lambda p: coordinates[p.name])

    def coordinates(self, point: Array) -> Point:
        axes = zip(self._axes.items(), point.tolist(), strict=True)
        return {name: axis.coordinate(place) for (name, axis), place in axes}

    def point(self, params: Params) -> Array:
        """NaN for a value that is absent or has no place. One beyond a range is just beyond it."""
        point = np.full(len(self.names), np.nan)
        for index, (name, axis) in enumerate(self._axes.items()):
            try:
                point[index] = axis.place(lookup(params, name))
            except KeyError:
                continue
        return point.clip(-1, 2)

    def snapped(self, points: Array) -> Array:
        """For each row, `point(config(row))`: on the steps, and NaN where `when` does not hold."""
        places = {
            name: axis.snapped(column)
            for (name, axis), column in zip(self._axes.items(), points.T, strict=True)
        }
        applies: dict[str, Any] = {}
        for p in self._space.parameters:
            applies[p.name] = True
            for name in p.when:
                applies[p.name] = applies[p.name] & applies[name] & self._allows(p, name, places)
            if p.when and p.name in places:
                places[p.name] = np.where(applies[p.name], places[p.name], np.nan)
        return np.column_stack(list(places.values()))

    def features(self, points: Array) -> Array:
        """Rows whose distances tell how unlike two configs are. What is absent lies mid-way."""
        features = points[:, self.owners] - 0.5
        for index, axis in enumerate(self._axes.values()):
            if not axis.is_ordered:
                chosen = np.floor(points[:, [index]] * axis.width) == np.arange(axis.width)
                features[:, self.owners == index] = chosen / 2
        return np.where(np.isnan(features), 0, features)

    def _allows(self, parameter: Parameter, name: str, places: dict[str, Array]) -> Any:
        allowed = parameter.when[name]
        if name in places:
            wanted = [self._axes[name].place(value) for value in allowed.values]
            return (np.abs(places[name][:, None] - wanted) < 1e-9).any(axis=1)
        constant = next(p.domain for p in self._space.parameters if p.name == name)
        return allowed.locate(constant.value_at(next(constant.coordinates()))) is not None


class _RangeAxis:
    """Each step of a stepped range gets a whole cell, the first and the last too."""

    width, is_ordered = 1, True

    def __init__(self, domain: Range) -> None:
        self._domain = domain
        margin = (domain.step or 0) / 2
        self._start = self._scaled(domain.low - margin)
        self._length = self._scaled(domain.value_at(domain.high) + margin) - self._start
        self._steps = domain.size - 1

    def coordinate(self, place: Any) -> Any:
        scaled = self._start + place * self._length
        return np.exp(scaled) if self._domain.log else scaled

    def place(self, value: Any) -> float:
        if not is_number(value) or (self._domain.log and value <= 0):
            return math.nan
        return (self._scaled(float(value)) - self._start) / self._length

    def snapped(self, places: Array) -> Array:
        low, step = self._domain.low, self._domain.step
        if step is None:
            return places
        steps = np.round((self.coordinate(places) - low) / step).clip(0, float(self._steps))
        return (self._scaled(low + steps * step) - self._start) / self._length

    def _scaled(self, value: Any) -> Any:
        return np.log(value) if self._domain.log else value


class _ChoiceAxis:
    """Numbers lie in their order. Other values are all equally far apart."""

    def __init__(self, domain: Choice) -> None:
        self._domain, values = domain, domain.values
        self._size, self.is_ordered = len(values), all(map(is_number, values))
        self.width = 1 if self.is_ordered else len(values)
        self._order = list(range(len(values)))
        if self.is_ordered:
            self._order.sort(key=values.__getitem__)

    def coordinate(self, place: float) -> float:
        return self._order[min(int(place * self._size), self._size - 1)]

    def place(self, value: Any) -> float:
        index = self._domain.locate(value)
        return math.nan if index is None else (self._order.index(int(index)) + 0.5) / self._size

    def snapped(self, places: Array) -> Array:
        return (np.minimum(np.floor(places * self._size), self._size - 1) + 0.5) / self._size


def _axis(domain: Choice | Range) -> _ChoiceAxis | _RangeAxis:
    return _ChoiceAxis(domain) if isinstance(domain, Choice) else _RangeAxis(domain)
