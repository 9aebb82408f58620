"""The `grid` method: every cell once, in an order that the seed shuffles."""

import random
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from rung.params import Params, identity, merged
from rung.planner.distributions import Distributions
from rung.planner.samplers.planned import PlannedSampler
from rung.spec.model import Spec
from rung.spec.space import Point


class Cell(NamedTuple):
    baseline: Params
    variant: str | None
    params: Params
    """The baseline with the variant's changes."""


class GridSampler(PlannedSampler):
    """Samples the baseline of the first cell that is new. Optuna's own repeats cells."""

    def __init__(
        self, spec: Spec, distributions: Distributions, is_new: Callable[[Params], bool]
    ) -> None:
        super().__init__(distributions)
        self._spec, self._is_new, self._cursor = spec, is_new, 0

    @cached_property
    def cells(self) -> list[Cell]:
        distinct: dict[str, Cell] = {}
        for variant, changes in self._spec.changes.items():
            for baseline in self._spec.space.cells():
                params = merged(baseline, changes)
                distinct.setdefault(identity(params), Cell(baseline, variant, params))
        cells = list(distinct.values())
        random.Random(self._spec.seed).shuffle(cells)
        return cells

    def next_cell(self) -> Cell:
        while not self._is_new(self.cells[self._cursor].params):
            self._cursor += 1
        return self.cells[self._cursor]

    def plan(self) -> Point:
        return self._spec.space.locate(self.next_cell().baseline)
