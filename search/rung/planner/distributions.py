"""The search space in Optuna's terms."""

import re
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from rung.params import Params, identity
from rung.spec.space import Choice, Parameter, Point, Range, Space


class Distributions:
    """Converts configs. Optuna's choices are plain values, so others go by their JSON text."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self.all = {p.name: _distribution(p.domain) for p in space.searched}

    def values(self, point: Point) -> dict[str, Any]:
        """What Optuna calls the parameters at this point."""
        domains = {p.name: p.domain for p in self._space.searched}
        return {
            name: self.all[name].to_external_repr(at)
            if isinstance(domains[name], Choice)
            else domains[name].value_at(at)
            for name, at in point.items()
        }

    def suggest(self, trial: optuna.Trial) -> Params:
        """A config from the trial's sampler, which is asked only for what applies."""

        def pick(parameter: Parameter) -> float:
            name, kind = parameter.name, self.all[parameter.name]
            if isinstance(kind, CategoricalDistribution):
                return kind.to_internal_repr(trial.suggest_categorical(name, kind.choices))
            suggest: Any = (
                trial.suggest_int if type(kind) is IntDistribution else trial.suggest_float
            )
            return suggest(name, **vars(kind))

        return self._space.draw(pick)


def label(choice: Any) -> Any:
    """What a record holds for one of an objective's choices, which may be any object."""
    if choice is None or isinstance(choice, str | int | float):
        return choice
    if hasattr(choice, "ndim") and not choice.ndim:
        return choice.item()
    return getattr(choice, "__qualname__", None) or re.sub(r" at 0x\w+", "", repr(choice))


def _distribution(domain: Choice | Range) -> BaseDistribution:
    if isinstance(domain, Choice):
        values = domain.values
        is_plain = all(isinstance(value, str | int | float | None) for value in values)
        is_distinct = is_plain and len(set(values)) == len(values)  # `1 == True`.
        return CategoricalDistribution(values if is_distinct else list(map(identity, values)))
    high = domain.value_at(domain.high)
    if domain.log and domain.shape:  # Optuna has no steps on a log scale. `value_at` rounds.
        return FloatDistribution(domain.low, high, log=True)
    if domain.integer:
        return IntDistribution(int(domain.low), high, domain.log, int(domain.step or 1))
    return FloatDistribution(domain.low, high, domain.log, domain.step)
