"""Population-based training, in generations, so that it needs fewer workers than members."""

import math
from collections.abc import Sequence

import numpy as np

from rung.params import Params, with_value
from rung.planner.model.cube import Cube
from rung.spec.model import Spec
from rung.spec.space import Range
from rung.trial import Change, Score, State, Trial

REPLACED = 0.25
"""The share of members that take over the state of one among as many of the best."""
STEP = 0.12
"""The standard deviation of a perturbation, as a share of the parameter's range."""
DRAWN_AGAIN = 0.1


class Pbt:
    def __init__(self, spec: Spec, cube: Cube) -> None:
        self._spec, self._cube = spec, cube
        self._members: dict[int, Trial] = {}

    def update(self, trial: Trial) -> None:
        self._members[trial.number] = trial

    def promotions(self, left: int) -> Sequence[int]:
        paused = (t for t in self._members.values() if t.state is State.PAUSED)
        return [trial.number for trial in paused if trial.cleared >= trial.epochs]

    def goes_on(self, trial: Trial, left: int, can_pause: bool) -> bool:
        return False

    def breed(self) -> list[Trial]:
        """If a generation is complete: gives the worst their `Change`, and returns all members."""
        living = [trial for trial in self._members.values() if trial.state.can_resume]
        if any(t.state is not State.PAUSED or t.cleared >= t.epochs for t in living):
            return []
        ranked = sorted(living, key=_latest_score)
        count = min(math.ceil(len(ranked) * REPLACED), len(ranked) // 2)
        for trial in ranked[len(ranked) - count :]:
            random = np.random.default_rng([self._spec.seed, trial.number, int(trial.epochs)])
            donor = ranked[random.integers(count)]
            if donor.resume_epoch == trial.epochs:
                params = self._perturbed(donor.params_after(donor.epochs), random)
                trial.changes = [*trial.changes, Change(trial.epochs, params, donor.number)]
        for trial in living:
            trial.cleared = trial.epochs
        return living

    def _perturbed(self, params: Params, random: np.random.Generator) -> Params:
        """Whole numbers and choices may shape the model, so they stay as the donor has them."""
        point = self._cube.point(params)
        moved = (point + STEP * random.standard_normal(len(point))).clip(0, 1)
        moved = np.where(random.random(len(point)) < DRAWN_AGAIN, random.random(len(point)), moved)
        coordinates = self._cube.coordinates(np.nan_to_num(moved))
        for p, place in zip(self._spec.space.searched, point, strict=True):
            if isinstance(p.domain, Range) and not p.domain.integer and not np.isnan(place):
                params = with_value(params, p.name, p.domain.value_at(coordinates[p.name]))
        return params


def _latest_score(trial: Trial) -> Score:
    return next(report.score for report in reversed(trial.curve) if report.score)
