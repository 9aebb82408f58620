"""Which config comes next: the known ones first, then Optuna's, and none twice."""

import random
from collections.abc import Sequence
from functools import cached_property

import optuna

from rung.params import Params, identity, merged
from rung.spec.grammar import MAX_CELLS
from rung.spec.model import Spec
from rung.spec.space import Choice, Parameter
from rung.trial import Trial

Config = tuple[Params, str | None]


class Proposer:
    def __init__(self, spec: Spec, priors: Sequence[Trial]) -> None:
        self._spec = spec
        self._seen: set[str] = set()
        self._cursor = 0
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._study = optuna.create_study()
        known = {}
        for index, given in enumerate(spec.start_with):
            params = self._draw(f"known {index}", spec.space.locate(merged({}, given)))
            known[identity(params)] = params
        self.known = list(known.values())
        self.size = len(self._cells) if spec.method == "grid" else spec.space.size

    def add(self, params: Params) -> None:
        self._seen.add(identity(params))

    def propose(self) -> Config:
        index = len(self._seen)
        if index < len(self.known):
            return self.known[index], next(iter(self._spec.changes))
        attempt = 0
        while self._spec.method != "grid" and (attempt < 20 or self.size > MAX_CELLS):
            params = self._draw(f"{index} {attempt}", {})
            if identity(params) not in self._seen:
                return params, None
            attempt += 1
        while identity(self._cells[self._cursor][0]) in self._seen:
            self._cursor += 1
        return self._cells[self._cursor]

    def _draw(self, key: str, fixed: dict[str, float]) -> Params:
        seed = random.Random(f"{self._spec.seed} {key}").getrandbits(32)
        self._study.sampler = optuna.samplers.RandomSampler(seed)
        trial = self._study.ask()

        def pick(p: Parameter) -> float:
            if p.name in fixed:
                return fixed[p.name]
            d = p.domain
            if isinstance(d, Choice):
                return trial.suggest_int(p.name, 0, len(d.values) - 1)
            return trial.suggest_float(p.name, d.low, d.high, log=d.log)

        return self._spec.space.draw(pick)

    @cached_property
    def _cells(self) -> list[Config]:
        distinct: dict[str, Config] = {}
        for variant, changes in self._spec.changes.items():
            for cell in self._spec.space.cells():
                params = merged(cell, changes)
                distinct.setdefault(identity(params), (params, variant))
        cells = list(distinct.values())
        random.Random(self._spec.seed).shuffle(cells)
        return cells
