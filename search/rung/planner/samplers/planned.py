"""A sampler that settles on a whole config before any of its parameters is asked for."""

from abc import abstractmethod
from typing import Any

from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial

from rung.planner.distributions import Distributions
from rung.spec.space import Point


class PlannedSampler(BaseSampler):
    def __init__(self, distributions: Distributions) -> None:
        self._distributions = distributions

    @abstractmethod
    def plan(self) -> Point:
        """Where the next config lies. It has every parameter that applies."""

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        return self._distributions.all

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        return self._distributions.values(self.plan())

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        raise ValueError(f"{param_name} is not a parameter of this sampler's space")
