"""The `grid` method: every cell once, in an order that the seed shuffles."""

import random
from collections.abc import Callable
from functools import cached_property

from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial

from rung.params import Params, identity, merged
from rung.spec.model import Spec

Config = tuple[Params, str | None]
"""Parameters, and the name of their variant."""


class GridSampler(BaseSampler):
    """Samples the index of the first cell that is new. Optuna's own repeats cells."""

    def __init__(self, spec: Spec, is_new: Callable[[Params], bool]) -> None:
        self._spec, self._is_new = spec, is_new
        self._cursor = 0

    @cached_property
    def cells(self) -> list[Config]:
        distinct: dict[str, Config] = {}
        for variant, changes in self._spec.changes.items():
            for cell in self._spec.space.cells():
                params = merged(cell, changes)
                distinct.setdefault(identity(params), (params, variant))
        cells = list(distinct.values())
        random.Random(self._spec.seed).shuffle(cells)
        return cells

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        return {}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, int]:
        return {}

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> int:
        while not self._is_new(self.cells[self._cursor][0]):
            self._cursor += 1
        return self._cursor
