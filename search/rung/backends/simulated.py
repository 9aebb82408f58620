"""Runs the real engine on simulated time, with workers that die on request."""

import heapq
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from rung.engine.backend import Worker
from rung.engine.engine import Engine
from rung.store.folder import SearchFolder
from rung.trial import Metrics, State
from rung.worker.protocol import Ending, Fault, Leg, Offer


class Epoch(NamedTuple):
    metrics: Metrics | Callable[[], Metrics]
    """A function is called when the epoch ends."""
    seconds: float = 1


Code = Callable[[Leg, int], Epoch | Ending]
"""What a leg does in an epoch, counted from 1: it reports, or it ends."""

_Steps = Generator[float | None, None, Ending]
"""Yields the seconds until it goes on, or None while it is parked."""


@dataclass
class _Process:
    leg: Leg
    worker: Worker | None
    steps: _Steps


class SimulatedBackend:
    """A `Backend`. `offer` is what the code saves: with STATE it resumes, and otherwise it parks.

    A checkpoint is a folder whose file `epoch` names its trial and epoch.
    """

    engine: Engine

    def __init__(
        self,
        folder: SearchFolder,
        workers: Sequence[Worker],
        code: Code,
        offer: Offer = Offer.STATE,
        save_seconds: float = 0,
    ) -> None:
        self._folder, self._code, self._offer = folder, code, offer
        self._save_seconds, self.workers = save_seconds, list(workers)
        self.capacity = len(self.workers)
        self.now = 0.0
        self.processes: dict[int, _Process] = {}
        self._events: list[tuple[float, int, int, Ending | None]] = []
        self._order = count()

    def idle_workers(self) -> list[Worker]:
        busy = {process.worker.name for process in self.processes.values() if process.worker}
        room = self.capacity - len(busy)
        return [w for w in self.workers if w.name not in busy][:room] if room > 0 else []

    def run(self, worker: Worker, leg: Leg) -> None:
        self.processes.setdefault(leg.id, _Process(leg, worker, self._train(leg))).worker = worker
        self._schedule(0, leg.id)

    def cancel(self, leg: Leg) -> None:
        self._schedule(0, leg.id, Ending())

    def kill(self, leg: int) -> None:
        self._schedule(0, leg, Ending(Fault.KILLED, "killed"))

    def step(self) -> bool:
        """Lets the next thing happen. False once the search has ended."""
        self.engine.tick()
        self.engine.dispatch()
        if self.engine.result:
            return False
        if not self._events or self._events[0][0] > self.now + 10:
            self.now += 10 if self._events else 1
            return True
        due, _, leg, ending = heapq.heappop(self._events)
        self.now = max(self.now, due)
        if (process := self.processes.get(leg)) and not ending:
            try:
                if (seconds := next(process.steps)) is not None:
                    self._schedule(seconds, leg)
            except StopIteration as end:
                ending = end.value
        if process and ending:
            del self.processes[leg]
            self.engine.end(leg, ending)
        return True

    def _schedule(self, seconds: float, leg: int, ending: Ending | None = None) -> None:
        heapq.heappush(self._events, (self.now + seconds, next(self._order), leg, ending))

    def _train(self, leg: Leg) -> _Steps:
        engine, last = self.engine, leg.last_epoch or leg.config["epochs"]
        engine.begin(leg.id, [])
        for epoch in range(int(leg.checkpoint.epoch) + 1 if leg.checkpoint else 1, int(last) + 1):
            if isinstance(done := self._code(leg, epoch), Ending):
                return done
            yield done.seconds
            metrics = done.metrics() if callable(done.metrics) else done.metrics
            verdict = engine.report(leg.id, epoch, metrics, self._offer, epoch == last)
            if verdict.wants_checkpoint:
                if self._save_seconds:
                    yield self._save_seconds
                (draft := self._folder.drafts / f"{leg.id}-{epoch}").mkdir(parents=True)
                (draft / "epoch").write_text(f"{leg.trial} {epoch}")
                engine.save(leg.id, epoch, draft.name)
            if verdict.state is State.PAUSED and self._offer is not Offer.STATE:
                self.processes[leg.id].worker = None
                engine.park(leg.id, has_room=True)
                while self.processes[leg.id].worker is None:
                    yield None
            elif verdict.state is not State.RUNNING:
                break
        return Ending()
