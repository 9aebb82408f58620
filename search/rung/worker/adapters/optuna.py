"""An `objective(trial)` written for Optuna. It gets a real trial, of a study in its own process."""

import json
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NoReturn
from unittest.mock import patch

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.trial import FrozenTrial

from rung.errors import RungError
from rung.params import Params, flatten, identity
from rung.planner.distributions import label
from rung.spec.grammar import parse_space
from rung.trial import Metrics
from rung.worker.continuing import keep_new_settings
from rung.worker.numbers import numeric
from rung.worker.protocol import DriverService, Suggestions
from rung.worker.reporter import Reporter


class _Optimizing(BaseException):
    """Holds the function that a module was about to optimize."""


def load(loader: Callable[[], Any]) -> Any:
    """A file that runs its study on import is left at that point, and its storage is not opened."""
    create = optuna.create_study

    def in_memory(*_: Any, storage: Any = None, **settings: Any) -> optuna.Study:
        return create(**settings)

    def optimize(study: optuna.Study, func: Any, *_: Any, **__: Any) -> NoReturn:
        raise _Optimizing(func)

    try:
        with (
            patch("optuna.create_study", in_memory),
            patch("optuna.study.create_study", in_memory),
            patch("optuna.Study.optimize", optimize),
        ):
            return loader()
    except _Optimizing as reached:
        return reached.args[0]


def train(objective: Any, config: Params, report: Reporter, driver: DriverService) -> None:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    if report.leg.has_new_settings:
        keep_new_settings()
    own = {name: value for name, value in config.items() if name not in report.leg.implied}
    trial = _Trial(flatten(own), report, driver)
    report.before_sending = trial.declare
    try:
        result = _named(objective(trial), list(report.briefing.objectives))
    except optuna.TrialPruned:
        report.was_cut = True
        result = None
    finally:
        trial.declare()
    if result:
        report(
            numeric(trial.user_attrs) | trial.constraints | result, is_addition=True, has_ended=True
        )
        report.finish()
        report.wait()
        trial.declare(result)


def _named(returned: Any, names: list[str]) -> Metrics:
    is_several = isinstance(returned, Sequence) or (len(names) > 1 and hasattr(returned, "__len__"))
    values = list(returned) if is_several else [returned]
    if len(values) != len(names) or len(
        found := numeric(dict(zip(names, values, strict=True)))
    ) < len(names):
        wanted = f"a number for each `metric` of the spec ({', '.join(names)})"
        raise RungError(f"the objective returned {returned!r:.80}, not {wanted}")
    return found


class _Proposal(optuna.samplers.RandomSampler):
    """Answers with the planner's value where that fits what is asked, and otherwise draws one."""

    def __init__(self, params: Params, report: Reporter) -> None:
        super().__init__()
        self._params, self._briefing, self._number = params, report.briefing, report.leg.trial

    def sample_independent(
        self, study: optuna.Study, trial: FrozenTrial, name: str, kind: BaseDistribution
    ) -> Any:
        briefing, value = self._briefing, self._params.get(name)
        if name in self._params:
            is_fixed = name in briefing.given or not briefing.is_search
            if isinstance(kind, CategoricalDistribution):
                labels = [identity(label(choice)) for choice in kind.choices]
                if identity(value) in labels:
                    return kind.choices[labels.index(identity(value))]
            with suppress(TypeError, ValueError):
                if is_fixed or kind._contains(kind.to_internal_repr(value)):
                    return (
                        value if is_fixed else kind.to_external_repr(kind.to_internal_repr(value))
                    )
        seed = zlib.crc32(f"{briefing.seed} {self._number} {name}".encode())
        return optuna.samplers.RandomSampler(seed).sample_independent(study, trial, name, kind)


class _Study(optuna.Study):
    """Reads the search's other trials from the driver, if the code asks for them."""

    others: Callable[[], list[FrozenTrial]]

    @property
    def trials(self) -> list[FrozenTrial]:
        return self.others()

    def get_trials(self, deepcopy: bool = True, states: Any = None) -> list[FrozenTrial]:
        return [trial for trial in self.others() if states is None or trial.state in states]

    def _get_best_trial(self, deepcopy: bool) -> FrozenTrial:
        copy = optuna.create_study(directions=self.directions)
        copy.add_trials(self.others())
        return copy.best_trial


class _Trial(optuna.Trial):
    """Rung pauses or stops it inside `report`, so `should_prune` never has to say yes."""

    def __init__(self, params: Params, report: Reporter, driver: DriverService) -> None:
        storage = optuna.storages.InMemoryStorage()
        goals: list[Any] = list(report.briefing.objectives.values())
        name = optuna.create_study(storage=storage, directions=goals).study_name
        study = _Study(name, storage, _Proposal(params, report), optuna.pruners.NopPruner())
        study.others = driver.study_trials
        super().__init__(study, storage.create_new_trial(study._study_id))
        self._report, self._driver, self._given = report, driver, params
        self._steps: set[int] = set()
        self._declared: Suggestions | None = None

    @property
    def number(self) -> int:
        return self._report.leg.trial

    def report(self, value: float, step: int) -> None:
        super().report(value, step)
        if step not in self._steps and self._report.claim():
            self._steps.add(step)
            self._report({self._report.objective: value, "step": step})

    def declare(self, result: Metrics | None = None) -> None:
        """Tells the driver what has been asked for and set, if that is news."""
        given = {k: v for k, v in self._given.items() if k in self._report.briefing.given}
        attributes = json.loads(json.dumps(self.user_attrs, default=_plain, skipkeys=True))
        asked = {name: _node(kind) for name, kind in self.distributions.items()}
        params = given | {name: label(value) for name, value in self.params.items()}
        violation = sum(max(value, 0) for value in self.constraints.values())
        if (now := Suggestions(params, asked, attributes, result, violation)) != self._declared:
            parse_space(asked)  # Refuses a name such as `a.b` beside `a`.
            self._driver.note_suggestions(self._report.leg.id, now)
            self._declared = now


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else f"{value!r:.200}"


def _node(kind: Any) -> dict[str, Any]:
    if isinstance(kind, CategoricalDistribution):
        return {"values": list(map(label, kind.choices))}
    number = int if isinstance(kind, IntDistribution) else float
    node: dict[str, Any] = {"min": number(kind.low), "max": number(kind.high)}
    if kind.step and not (number is int and kind.step == 1):
        node["step"] = number(kind.step)
    return node | ({"log": True} if kind.log else {})
