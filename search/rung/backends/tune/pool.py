"""Ray Tune as a pool of workers: each Tune trial is a ticket for one leg.

The leg is chosen only when a worker is free, so the planner decides on the latest results and no
leg is stuck behind a worker that is slow to start. The trial gets its config with its results.
"""

import tempfile
from pathlib import Path
from typing import Any, ClassVar

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from rung.backends.tune import private_ray
from rung.backends.tune.actor import RungWorker
from rung.backends.tune.seats import Seats
from rung.backends.tune.sizing import Slot
from rung.errors import RungError
from rung.worker.protocol import Address

MAX_FAILED_STARTS = 20
TICKETS_PER_TUNER = 20_000
"""Tune keeps every trial it ever ran, so it is started afresh after this many."""


class _Unsaved:
    """Tune pickles what it is given, for a `Tuner.restore` that Rung never calls."""

    def __getstate__(self) -> dict[str, Any]:
        return {}


class _Tickets(_Unsaved, Searcher):
    def __init__(self, seats: Seats) -> None:
        super().__init__()
        self._seats = seats

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        return {} if self._seats.issue(trial_id) else None

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The planner has heard of the results already."""

    def save(self, checkpoint_path: str) -> None:
        """The record is the only state."""


class _NewestFirst(FIFOScheduler):
    """Gives a worker that just finished to the newest ticket, so the others go on starting."""

    _newest: ClassVar[list[Trial]] = []

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        self._newest[:] = [trial]

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        private_ray.release_idle_actors(tune_controller)
        return next((trial for trial in self._newest if trial.status == Trial.PENDING), None)


class _Watcher(_Unsaved, tune.Callback):
    def __init__(self, seats: Seats) -> None:
        self._seats, self._failed_starts = seats, 0

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict[str, Any], **_: Any
    ) -> None:
        trial.config = result.get("config", {})

    def on_trial_complete(
        self, iteration: int, trials: list[Trial], trial: Trial, **_: Any
    ) -> None:
        self._seats.retire(trial.trial_id, has_failed=False)

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **_: Any) -> None:
        had_worker = self._seats.retire(trial.trial_id, has_failed=True)
        self._failed_starts = 0 if had_worker else self._failed_starts + 1
        if self._failed_starts >= MAX_FAILED_STARTS:
            error = Path(trial.error_file).read_text() if trial.error_file else ""
            raise RungError(f"workers cannot start:\n\n{error[-3000:]}")


def run_pool(seats: Seats, address: Address, slot: Slot, scratch: Path) -> None:
    """Keeps workers coming for as long as the process lives."""
    private_ray.adjust_tune()
    private_ray.use_plain_actors(RungWorker, address)
    actor = type("RungWorker", (tune.Trainable,), {})
    while True:
        with tempfile.TemporaryDirectory(prefix="tune-", dir=scratch) as storage:
            tune.Tuner(
                tune.with_resources(actor, {"cpu": slot.cpu, "gpu": slot.gpu}),
                tune_config=tune.TuneConfig(
                    search_alg=_Tickets(seats),
                    scheduler=_NewestFirst(),
                    num_samples=TICKETS_PER_TUNER,
                    reuse_actors=True,
                    trial_dirname_creator=lambda trial: trial.trial_id,
                ),
                run_config=tune.RunConfig(
                    storage_path=storage,
                    callbacks=[_Watcher(seats)],
                    checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                    verbose=0,
                ),
            ).fit()
