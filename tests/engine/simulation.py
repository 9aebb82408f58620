"""A search on the simulated backend, with a real record, that can be killed and resumed."""

from collections import Counter

from rung.backends.simulated import Epoch, SimulatedBackend
from rung.engine.backend import Worker
from rung.engine.engine import Engine
from rung.planner.planner import Planner
from rung.spec.model import Spec
from rung.store.files import remove
from rung.store.folder import SearchFolder
from rung.store.record import Header, Record
from rung.worker.protocol import Offer

SPEC = {
    "trainable": "code.py:train",
    "method": "random",
    "metric": {"name": "loss", "goal": "minimize"},
    "parameters": {"x": {"min": 0.0, "max": 1.0}},
    "trials": 16,
    "epochs": 9,
    "early_stopping": {"reduction": 3},
}


def loss(x, epoch):
    """Its best epoch is not its last."""
    return x + abs(epoch - 7) / 10


def falling(leg, epoch):
    return Epoch({"loss": loss(leg.config["x"], epoch)})


class Simulation:
    def __init__(self, path, code=falling, offer=Offer.STATE, nodes="aa", save_seconds=0, **spec):
        self.spec, self.folder = Spec.model_validate(SPEC | spec), SearchFolder(path)
        path.mkdir(exist_ok=True)
        header = Header("s", "search", 0, self.spec.model_dump(), [])
        self.record = Record.create(self.folder.record, header)
        self.record._db.execute("PRAGMA synchronous = OFF")
        self.begun = Counter()
        self.probes = 0

        def counted(leg, epoch):
            self.probes += leg.is_probe
            self.begun[leg.trial, epoch] += not leg.is_probe
            return code(leg, epoch)

        workers = [Worker(str(index), node) for index, node in enumerate(nodes)]
        self._parts = self.folder, workers, counted, offer, save_seconds
        self.restart()

    def restart(self):
        """As when the driver is killed, and the search resumed."""
        remove(self.folder.drafts)
        now = self.backend.now if hasattr(self, "backend") else 0
        self.backend = backend = SimulatedBackend(*self._parts)
        backend.now, planner = now, Planner(self.spec, self.record.history())
        parts = self.folder, self.record, self.spec, planner, backend
        self.engine = backend.engine = Engine(*parts, clock=lambda: backend.now)

    def run(self, between=lambda: None):
        while self.backend.step():
            assert self.backend.now < 10_000, "the search is stuck"
            between()
        return self

    @property
    def trials(self):
        return self.record.trials()

    def checkpoints(self):
        return list(self.folder.path.glob("checkpoints/*/*"))

    def assert_whole(self):
        """Every curve is the code's own, and every checkpoint that of the best epoch."""
        assert self.engine.result[0] == "finished"
        assert len(self.trials) == self.spec.trials
        for trial in self.trials:
            assert trial.state in ("completed", "stopped") and not trial.on_worker
            curve = [(r.epoch, r.metrics["loss"]) for r in self.record.curve(trial.number)]
            assert curve == [(e, loss(trial.params["x"], e)) for e in range(1, trial.epochs + 1)]
            assert (trial.state == "completed") == (trial.epochs == 9)
            assert trial.best_epoch == min(trial.epochs, 7)
            if trial.kept_epoch or not self.spec.keep_checkpoints:
                saved = self.folder.checkpoint(trial.number, trial.kept_epoch) / "epoch"
                assert saved.read_text() == f"{trial.number} {trial.best_epoch}"
