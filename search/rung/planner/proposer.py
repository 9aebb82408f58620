"""Which config comes next: the known ones first, then Optuna's, and none twice."""

import random
from collections.abc import Sequence
from itertools import count

import numpy as np
import optuna
from optuna.samplers import BaseSampler, RandomSampler

from rung.params import Params, identity, merged
from rung.planner.bayes import BayesSampler
from rung.planner.cube import Array, Cube
from rung.planner.evidence import Evidence
from rung.planner.grid import Config, GridSampler
from rung.spec.grammar import MAX_CELLS
from rung.spec.model import Spec
from rung.trial import Trial

RANDOM_ATTEMPTS = 20
"""After this many repeats in a row, a space that can be listed is gone through as a grid."""


class Proposer:
    def __init__(self, spec: Spec, priors: Sequence[Trial]) -> None:
        self._spec, self._cube = spec, Cube(spec.space)
        self._seen: set[str] = set()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._study = optuna.create_study(sampler=RandomSampler())
        self._grid = GridSampler(spec, self._is_new)
        self._evidence = Evidence(spec, self._cube, priors)
        self._bayes = BayesSampler(
            self._cube, self._evidence, lambda at: self._is_new(self._cube.config(at)), spec.seed
        )
        known = (self._completed(given, index) for index, given in enumerate(spec.start_with))
        self.known = list({identity(params): params for params in known}.values())
        self.size = len(self._grid.cells) if spec.method == "grid" else spec.space.size

    def add(self, params: Params) -> None:
        """This config has been handed out."""
        self._seen.add(identity(params))

    def update(self, trial: Trial) -> None:
        """The trial is new, or its curve or its state has changed."""
        self._evidence.update(trial)

    def propose(self) -> Config:
        index, method = len(self._seen), self._spec.method
        if index < len(self.known):
            return self.known[index], next(iter(self._spec.changes))
        attempts = count() if self.size > MAX_CELLS else range(RANDOM_ATTEMPTS)
        self._bayes.seek(index)
        for attempt in () if method == "grid" else attempts:
            use_model = method == "bayes" and attempt == 0
            sampler = self._bayes if use_model else self._random(f"{index} {attempt}")
            if self._is_new(params := self._cube.config(self._ask(sampler))):
                return params, None
        self._study.sampler, cells = self._grid, self._grid.cells
        return cells[self._study.ask().suggest_int(".cell", 0, len(cells) - 1)]

    def _completed(self, given: Params, index: int) -> Params:
        """A known config, with random values for the parameters that it leaves out."""
        space, cube = self._spec.space, self._cube
        fixed = space.locate(merged({}, given))
        drawn = cube.coordinates(self._ask(self._random(f"known {index}")))
        return space.draw(lambda p: fixed.get(p.name, drawn[p.name]))

    def _ask(self, sampler: BaseSampler) -> Array:
        self._study.sampler = sampler
        trial = self._study.ask()
        return np.array([trial.suggest_float(name, 0, 1) for name in self._cube.names])

    def _random(self, key: str) -> RandomSampler:
        return RandomSampler(random.Random(f"{self._spec.seed} {key}").getrandbits(32))

    def _is_new(self, params: Params) -> bool:
        return identity(params) not in self._seen
