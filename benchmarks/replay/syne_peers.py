"""Syne Tune's tuners. `ASHACQR` needs version 0.16, and the others 0.13."""

import logging
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import numpy as np

from .peers import Peer
from .tasks import Task


class SyneTune(Peer):
    """The scheduler of this name in `syne_tune.optimizer.baselines`, which may resume trials."""

    def __init__(self, name: str, task: Task, seed: int, **options: Any) -> None:
        import sklearn
        from syne_tune.config_space import uniform
        from syne_tune.optimizer import baselines

        super().__init__(task, seed)
        logging.getLogger("syne_tune").setLevel(logging.ERROR)
        sklearn.set_config(skip_parameter_validation=True)  # This only saves time.
        np.random.seed(seed)  # Its models also draw from NumPy's global generator.
        space = {parameter: uniform(0, 1) for parameter in task.parameters}
        self._scheduler = getattr(baselines, name)(
            space, "loss", "epoch", max_t=task.epochs, random_seed=seed, **options
        )
        self._trials: dict[int, Any] = {}
        self._is_old = name != "ASHACQR"

    def next(self) -> tuple[int, Sequence[float]] | None:
        from syne_tune.backend.trial_status import Trial

        number = len(self._trials)
        suggestion = self._scheduler.suggest(*[number] * self._is_old)
        if suggestion.spawn_new_trial_id:
            self._trials[number] = Trial(number, suggestion.config, datetime.now())
            self._scheduler.on_trial_add(self._trials[number])
        else:
            number = suggestion.checkpoint_trial_id
        config = self.suggest(number)
        return number, [config[name] for name in self.task.parameters]

    def suggest(self, number: int) -> dict[str, float]:
        return dict(self._trials[number].config)

    def judge(self, number: int, epoch: int, loss: float, is_last: bool) -> bool:
        trial = self._trials[number]
        decision = self._scheduler.on_trial_result(trial, {"loss": loss, "epoch": epoch})
        if decision == "CONTINUE" and not is_last:
            return True
        self._scheduler.on_trial_remove(trial)
        return False
