"""The search space as a unit cube, which is where the samplers work."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from rung.params import Params, is_number, lookup
from rung.spec.space import Choice, Parameter, Point, Range, Shape, Space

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
            if isinstance(axis, _ChoiceAxis) and not axis.is_ordered:
                places = points[:, [index]]
                chosen = (axis.cell(places) == np.arange(axis.width)) & ~np.isnan(places)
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


class _ShapedAxis(_RangeAxis):
    """A place is a quantile of the distribution, so likelier values take more of the axis."""

    def __init__(self, domain: Range, shape: Shape) -> None:
        self._shape = shape
        super().__init__(domain)
        self._start = self._scaled(shape.start)
        self._length = self._scaled(shape.end) - self._start

    def coordinate(self, place: Any) -> Any:
        shape, value = self._shape, self._start + place * self._length
        if shape.kind == "normal":
            value = shape.first + shape.second * special.ndtri(value)
        elif shape.kind == "beta":
            value = special.betaincinv(shape.first, shape.second, value)
        return np.exp(value) if shape.log else value

    def _scaled(self, value: Any) -> Any:
        shape, value = self._shape, np.clip(value, self._shape.start, self._shape.end)
        value = np.log(value) if shape.log else value
        if shape.kind == "normal":
            return special.ndtr((value - shape.first) / shape.second)
        return special.betainc(shape.first, shape.second, value) if shape.kind == "beta" else value


class _ChoiceAxis:
    """Numbers lie in their order. Other values are all equally far apart."""

    def __init__(self, domain: Choice) -> None:
        self._domain, values = domain, domain.values
        self._size, self.is_ordered = len(values), all(map(is_number, values))
        self.width = 1 if self.is_ordered else len(values)
        self._order = list(range(len(values)))
        if self.is_ordered:
            self._order.sort(key=values.__getitem__)
        shares = np.array(domain.probabilities or [1 / self._size] * self._size)[self._order]
        self._ends = shares.cumsum()
        self._middles = self._ends - shares / 2

    def cell(self, places: Any) -> Any:
        return np.minimum(np.searchsorted(self._ends, places, "right"), self._size - 1)

    def coordinate(self, place: float) -> float:
        return self._order[self.cell(place)]

    def place(self, value: Any) -> float:
        index = self._domain.locate(value)
        return math.nan if index is None else self._middles[self._order.index(int(index))]

    def snapped(self, places: Array) -> Array:
        return self._middles[self.cell(places)]


def _axis(domain: Choice | Range) -> _ChoiceAxis | _RangeAxis:
    if isinstance(domain, Choice):
        return _ChoiceAxis(domain)
    return _ShapedAxis(domain, domain.shape) if domain.shape else _RangeAxis(domain)
