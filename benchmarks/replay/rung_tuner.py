"""Rung's production engine and planner, on the simulated backend."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from rung.backends.simulated import Epoch, SimulatedBackend
from rung.engine.backend import Worker
from rung.engine.engine import Engine
from rung.planner.planner import Planner
from rung.spec.model import Spec
from rung.store.folder import SearchFolder
from rung.store.record import Header, Record
from rung.worker.protocol import Leg, Offer

from .simulation import Setting, Table
from .tasks import Array, Task


def replay_rung(task: Task, seed: int, setting: Setting, is_class: bool, **keys: Any) -> Array:
    """With the defaults, but for `keys`. An epoch that is trained again is paid for again."""
    defaults = {
        "trainable": "replay:Table",
        "metric": {"name": "loss", "goal": "minimize"},
        "parameters": {name: {"min": 0.0, "max": 1.0} for name in task.parameters},
        "trials": len(task.points),
        "epochs": task.epochs,
        "seed": seed,
    }
    spec, table = Spec.model_validate(defaults | keys), Table(task, setting)

    def metrics(number: int, epoch: int) -> dict[str, float]:
        return {"loss": table.train(number, epoch)}

    def code(leg: Leg, epoch: int) -> Epoch:
        table.take(leg.trial, [leg.config[name] for name in task.parameters])
        return Epoch(partial(metrics, leg.trial, epoch), table.cost(leg.trial))

    with tempfile.TemporaryDirectory() as name:
        folder, workers = SearchFolder(Path(name)), [Worker(str(i)) for i in range(setting.workers)]
        record = Record.create(Path(":memory:"), Header("", "search", 0, spec.model_dump(), []))
        backend = SimulatedBackend(
            folder, workers, code, Offer.STATE if is_class else Offer.NOTHING
        )
        backend.engine = Engine(folder, record, spec, Planner(spec), backend, lambda: backend.now)
        while not table.is_spent and backend.step():
            pass
    return table.regrets()
