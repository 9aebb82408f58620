"""Which config comes next: the known ones first, then the sampler's, and none twice."""

import inspect
import random
from collections.abc import Callable, Sequence
from itertools import count

import numpy as np
from optuna import samplers
from optuna.samplers import BaseSampler

from rung.params import Params, identity, merged
from rung.planner.model.cube import Cube
from rung.planner.model.prospects import Prospects
from rung.planner.samplers.forecast import ForecastSampler
from rung.planner.samplers.grid import GridSampler
from rung.planner.study import Study
from rung.spec.grammar import MAX_CELLS
from rung.spec.model import Spec
from rung.trial import Trial

SamplerSource = Callable[..., BaseSampler] | BaseSampler
"""A sampler, or a class or function that makes one. It is given `seed` if it takes that."""

RANDOM_ATTEMPTS = 20
"""After this many repeats in a row, a space that can be listed is gone through as a grid."""
_STATELESS = {"tpe": "TPESampler", "gp": "GPSampler"}
"""These learn from the study alone, so one is made for each proposal, with a seed of its own."""


class Proposer:
    def __init__(
        self, spec: Spec, cube: Cube, priors: Sequence[Trial], own: SamplerSource | None
    ) -> None:
        self._spec, self._cube, self.study = spec, cube, Study(spec)
        self._seen: set[str] = set()
        self._configs: list[tuple[int, list[Trial]]] = []
        """For each config, its number in the study and its trials."""
        self._untold: set[int] = set()
        self._added = 0
        self._asked: int | None = None
        self._grid = GridSampler(spec, self.study.distributions, self._is_new)
        source = samplers.CmaEsSampler if spec.sampler == "cmaes" else own
        self._stateful = _made(source, spec.seed) if source else None
        known = (self._completed(given, index) for index, given in enumerate(spec.start_with))
        self.known = list({identity(params): params for params in known}.values())
        self.size = len(self._grid.cells) if spec.method == "grid" else spec.size
        for prior in priors if spec.sampler else ():
            self.study.tell(self.study.add(prior.params), [prior])

    @property
    def has_added(self) -> bool:
        """Whether the next config is one that was asked for while the search ran."""
        return len(self._configs) >= len(self.known) and self._added < len(self._spec.added)

    def propose(self, prospects: Prospects) -> tuple[Params, str | None]:
        """A config and the name of its variant. `add` must be given its trial next."""
        index, spec = len(self._configs), self._spec
        if index < len(self.known):
            return self.known[index], next(iter(spec.changes))
        if self.has_added:
            return self._completed(spec.added[self._added], -1 - self._added), next(
                iter(spec.changes)
            )
        is_optunas = spec.method == "bayes" or (spec.method != "grid" and spec.space.is_even)
        if is_optunas and self._cube.names:
            self._asked, params = self._ask(self._sampler(prospects))
            if self._is_new(params):
                return params, None
            self.study.discard(self._asked)
            self._asked = None
        if spec.method != "grid":
            for attempt in count() if spec.space.size > MAX_CELLS else range(RANDOM_ATTEMPTS):
                if self._is_new(params := self._cube.config(self._draw(f"{index} {attempt}"))):
                    return params, None
            if spec.written_for == "optuna":  # It may ask for more, which its trial then draws.
                return params, None
        self._asked = self._ask(self._grid)[0]
        return self._grid.next_cell().params, self._grid.next_cell().variant

    def add(self, trial: Trial, config: Params) -> None:
        """The trial is new, or from the record. `config` is its parameters without the seed."""
        if trial.number % self._spec.repeats == 0:
            is_given = trial.is_added or len(self._configs) < len(self.known)
            self._added += trial.is_added
            if self._asked is None and self._stateful and not is_given:
                self._ask_again(config)
            number = self.study.add(config) if self._asked is None else self._asked
            self._configs.append((number, []))
            self._seen.add(identity(config))
            self._asked = None
        self._configs[-1][1].append(trial)

    def update(self, trial: Trial) -> None:
        """The trial's curve or state has changed."""
        self._untold.add(trial.number // self._spec.repeats)

    def move(self, trial: Trial) -> None:
        """The trial's parameters have changed. It has no repeats."""
        self.study.discard(self._configs[trial.number][0])
        self._configs[trial.number] = self.study.add(trial.params), [trial]
        self._seen.add(identity(trial.params))

    def tell_all(self) -> None:
        for index in sorted(self._untold):
            self.study.tell(*self._configs[index])
        self._untold.clear()

    def _ask(self, sampler: BaseSampler) -> tuple[int, Params]:
        self.tell_all()
        return self.study.ask(sampler)

    def _ask_again(self, config: Params) -> None:
        """Brings a sampler with a state of its own to where it was when it proposed this."""
        number, params = self._ask(self._stateful or self._grid)
        if identity(params) == identity(config):
            self._asked = number
        else:
            self.study.discard(number)

    def _sampler(self, prospects: Prospects) -> BaseSampler:
        spec = self._spec
        if self._stateful:
            return self._stateful
        if spec.method == "bayes" and spec.sampler is None:
            return ForecastSampler(prospects, self.study.distributions, self._is_new, spec.seed)
        kind = getattr(samplers, _STATELESS.get(spec.sampler or "", "RandomSampler"))
        return _made(kind, self._seed(str(len(self._configs))))

    def _completed(self, given: Params, index: int) -> Params:
        """A known config, with random values for the parameters that it leaves out."""
        fixed = self._spec.space.locate(merged({}, given))
        drawn = self._cube.coordinates(self._draw(f"known {index}"))
        params = self._spec.space.draw(lambda p: fixed.get(p.name, drawn[p.name]))
        return merged(params, given) if self._spec.written_for == "optuna" else params

    def _draw(self, key: str) -> np.ndarray:
        return np.random.default_rng(self._seed(key)).random(len(self._cube.names))

    def _seed(self, key: str) -> int:
        return random.Random(f"{self._spec.seed} {key}").getrandbits(32)

    def _is_new(self, params: Params) -> bool:
        return identity(params) not in self._seen


def _made(source: SamplerSource, seed: int) -> BaseSampler:
    if isinstance(source, BaseSampler):
        return source
    return source(seed=seed) if "seed" in inspect.signature(source).parameters else source()
