"""Ray Tune as a pool of warm workers: each Tune trial is a ticket for one leg.

The leg is chosen only when a worker shows up with its ticket, so the planner decides on the latest
results and no leg is stuck behind a worker that is slow to start.
"""

import re
import tempfile
from pathlib import Path
from typing import Any, ClassVar

import ray
from ray import tune
from ray.air.execution._internal.actor_manager import RayActorManager
from ray.exceptions import OutOfMemoryError, RayActorError, RayTaskError
from ray.tune.execution import class_cache
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from rung.driver.dispatcher import Dispatcher
from rung.driver.sizing import Slot
from rung.store.record import SearchState
from rung.worker.actor import Worker
from rung.worker.protocol import Address

MAX_FAILED_STARTS = 20
TICKETS_PER_TUNER = 20_000
"""Tune keeps every trial it ever ran, so it is started afresh after this many."""


class _Unsaved:
    """Tune pickles what it is given, for a `Tuner.restore` that Rung never calls."""

    def __getstate__(self) -> dict[str, Any]:
        return {}


class _Tickets(_Unsaved, Searcher):
    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__()
        self._dispatcher = dispatcher

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        return {} if self._dispatcher.issue(trial_id) else None

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """Results go from the worker to the dispatcher, not through Tune."""

    def save(self, checkpoint_path: str) -> None:
        """The record is the only state."""


class _NewestFirst(FIFOScheduler):
    """Gives a worker that just finished to the newest ticket, so the others go on starting."""

    _newest: ClassVar[list[Trial]] = []

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        self._newest[:] = [trial]

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        controller = tune_controller._tune_controller
        if not controller._pending_trials:  # Tune would keep an idle worker from other searches.
            controller._cleanup_cached_actors(force_all=True)
        return next((trial for trial in self._newest if trial.status == Trial.PENDING), None)


class _Watcher(_Unsaved, tune.Callback):
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._running: dict[str, Trial] = {}
        self._failed_starts = 0

    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **_: Any) -> None:
        self._running[trial.trial_id] = trial
        self._failed_starts = 0

    def on_trial_complete(
        self, iteration: int, trials: list[Trial], trial: Trial, **_: Any
    ) -> None:
        self._running.pop(trial.trial_id, None)
        self._dispatcher.retire(trial.trial_id)

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **_: Any) -> None:
        has_started = self._running.pop(trial.trial_id, None) is not None
        error = Path(trial.error_file).read_text() if trial.error_file else ""
        self._dispatcher.retire(trial.trial_id, _cause(error))
        self._failed_starts += not has_started
        if self._failed_starts >= MAX_FAILED_STARTS:
            self._dispatcher.halt(SearchState.FAILED, f"workers cannot start:\n\n{error[-3000:]}")

    def on_step_begin(self, iteration: int, trials: list[Trial], **_: Any) -> None:
        while self._dispatcher.hung:  # Stopping the trial would hand its hung actor to the next.
            trial = self._running.get(self._dispatcher.hung.pop())
            if trial and (actor := trial.temporary_state.ray_actor):
                ray.kill(actor)


def _cause(error: str) -> str:
    if re.search("low on memory|OutOfMemoryError", error):
        return "the worker was killed because its node ran out of memory"
    if re.search("node (has )?died|node was terminated|heartbeat", error):
        return "the worker's node was lost"
    return "the worker process crashed, exited or was killed (as when memory runs out)"


def _treat_any_loss_as_a_dead_actor() -> None:
    """Tune ends the whole run when Ray's memory monitor kills a single worker."""
    original = RayActorManager._actor_task_failed

    def failed(self: RayActorManager, tracked_actor_task: Any, exception: Exception) -> None:
        if not isinstance(exception, RayActorError | RayTaskError):
            text = "OutOfMemoryError" if isinstance(exception, OutOfMemoryError) else str(exception)
            exception = RayActorError(error_msg=text)
        original(self, tracked_actor_task, exception)

    RayActorManager._actor_task_failed = failed  # type: ignore[method-assign]


def _start_actors_without_an_environment() -> None:
    """Tune gives each actor variables of its own, which keeps it from using a started process."""
    class_cache._ActorClassCache.get = lambda _, worker: ray.remote(worker)  # type: ignore[method-assign]


def run_pool(dispatcher: Dispatcher, address: Address, slot: Slot, scratch: Path) -> None:
    """Keeps workers coming for as long as the process lives."""
    _treat_any_loss_as_a_dead_actor()
    _start_actors_without_an_environment()
    worker = type("RungWorker", (Worker,), {"address": address})
    while True:
        with tempfile.TemporaryDirectory(prefix="tune-", dir=scratch) as storage:
            tune.Tuner(
                tune.with_resources(worker, {"cpu": slot.cpu, "gpu": slot.gpu}),
                tune_config=tune.TuneConfig(
                    search_alg=_Tickets(dispatcher),
                    scheduler=_NewestFirst(),
                    num_samples=TICKETS_PER_TUNER,
                    reuse_actors=True,
                    trial_dirname_creator=lambda trial: trial.trial_id,
                ),
                run_config=tune.RunConfig(
                    storage_path=storage,
                    callbacks=[_Watcher(dispatcher)],
                    checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                    verbose=0,
                ),
            ).fit()
