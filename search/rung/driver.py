"""One run of a search, from joining a cluster to writing how it ended.

`python -m rung.driver FOLDER SCRATCH [ADDRESS]` is started by `rung.api.launch`. A process of its
own keeps Ray's threads, signals and noise away from a notebook or a terminal.
"""

# ruff: noqa: E402

import gc

gc.set_threshold(100_000)  # Collecting would be a fifth of the time that the imports take.

import json
import math
import os
import select
import signal
import sqlite3
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any, NoReturn

import psutil

from rung.backends.tune.backend import TuneBackend
from rung.backends.tune.nodes import Node
from rung.backends.tune.service import LOCAL_NODE, Service
from rung.backends.tune.sharing import Claim
from rung.backends.tune.sizing import Slot, choose_slot
from rung.engine import final_evaluation
from rung.engine.engine import Engine
from rung.errors import InputError, RungError
from rung.network import LOOPBACK, is_about_network
from rung.planner.planner import Planner
from rung.processes import send, with_descendants
from rung.results.ranking import rank, why_no_winner
from rung.spec.grammar import parse_space
from rung.spec.model import BUILT_IN, SAMPLERS, Spec
from rung.spec.space import Choice
from rung.store.buckets import is_address
from rung.store.fetched_data import fetch_data
from rung.store.files import describe_storage_fault, remove, write_atomically
from rung.store.folder import SearchFolder
from rung.store.inputs import Inputs
from rung.store.program import Program
from rung.store.record import Record, SearchState
from rung.store.secrets import Redactor
from rung.worker import code, start_template
from rung.worker.protocol import Briefing

RESERVE_BYTES = 4_000_000
"""Disk space held back, so that a full disk can still be recorded as the reason to stop."""
START_SECONDS = 60
"""How much of the wait for the first worker does not count towards the `timeout`."""
PATIENCE_SECONDS = 20
"""How long without a worker before saying why."""


class Driver:
    def __init__(self, folder: SearchFolder, scratch: Path, address: str | None = None) -> None:
        self._folder, self._scratch, self._address = folder, scratch, address
        self._record = Record(folder.record)
        self._header = header = self._record.header()
        self._spec = spec = Spec.model_validate(header.spec)
        self._programs = [Program(**fields) for fields in header.programs]
        for program in self._programs:
            program.data = {v: str(folder.path / path) for v, path in program.data.items()}
        self._env = folder.private().env
        self._redact, self._inputs = Redactor(self._env), Inputs(folder, self._programs)
        self._backend = backend = TuneBackend(folder, self._redact, self._workers)
        self._slot: Slot | None = None
        self._exit_code, self._seated_at = 0, time.monotonic()
        self._waiting: str | None = None
        try:
            planner = Planner(spec, self._record.history(), self._record.priors(), self._sampler())
        except RungError as error:
            self._record.update(state=SearchState.FAILED, message=str(error), ended=time.time())
            raise SystemExit(error.exit_code) from None
        self._engine = backend.engine = Engine(folder, self._record, spec, planner, backend)
        references = [program.trainable for program in self._programs]
        is_single = spec.reuse_process and len(references) == 1 and not spec.command
        backend.together = backend.seats.least = spec.resources.workers
        is_reusable = is_single or all(name in BUILT_IN for name in references)
        backend.reuses_process = is_reusable and backend.together == 1
        backend.seats.tick()

    def run(self) -> NoReturn:
        supervisor = threading.Thread(target=self._supervise)
        supervisor.start()
        with self._halting_on_error():
            if self._engine.result is None:
                remove(self._folder.drafts)
                self._folder.drafts.mkdir()
                (self._folder.drafts / "reserve").write_bytes(bytes(RESERVE_BYTES))
                self._train()
        while True:
            supervisor.join()

    def _sampler(self) -> Any:
        if (reference := self._spec.sampler) in (None, *SAMPLERS):
            return None
        try:
            return code.load(reference or "", self._folder.code(0), self._programs[0].workdir)
        except Exception as error:
            raise InputError(f"sampler: {reference} cannot be loaded: {error!r}") from None

    def _train(self) -> None:
        self._fetch_data()
        self._repeat(self._inputs.check)
        service = None if self._address else self._serve(LOOPBACK)
        if service and self._header.kind == "search":  # It imports while Ray starts.
            service.is_local, self._backend.nodes[LOCAL_NODE] = True, Node()
            start_template(service.address, LOCAL_NODE, str(self._scratch))
        from rung.backends.tune import private_ray, resources

        importing = threading.Thread(target=__import__, args=("rung.backends.tune.pool",))
        importing.start()
        if self._address:
            resources.connect(self._address)
        else:
            private_ray.start_lean(self._backend.seats.wanted, self._scratch)
        signal.signal(signal.SIGTERM, lambda *_: self._folder.stop_request.touch())
        self._slot = slot = self._choose_slot(resources.nodes())
        self._backend.packing.least = slot.gpu
        self._follow_cluster()
        self._repeat(self._follow_cluster)
        service = service or self._serve(resources.own_address())
        importing.join()
        from rung.backends.tune.pool import run_pool

        run_pool(self._backend.seats, service.address, slot, self._scratch)

    def _fetch_data(self) -> None:
        """Other code is given the address itself, which may well be for its output."""
        spec = self._spec
        choices = [p.domain.values for p in spec.space.parameters if isinstance(p.domain, Choice)]
        configs = [*spec.variants.values(), *(trial.params for trial in self._record.trials())]
        values = [*chain(*choices), *(config.get("data") for config in configs)]
        for program in (each for each in self._programs if each.trainable in BUILT_IN):
            for address in set(filter(is_address, values)):
                program.data[address] = str(fetch_data(address, self._folder, self._env))

    def _serve(self, host: str) -> Service:
        parts = self._folder, self._inputs, self._redact, self._halting_on_error
        return Service(host, self._backend, self._briefing, *parts)

    def _workers(self) -> int:
        demand = self._engine.demand()
        return min(demand, self._spec.concurrency or demand) * self._spec.resources.workers

    def _choose_slot(self, nodes: list[Slot]) -> Slot:
        workers = self._backend.seats.wanted
        slot = choose_slot(self._spec.resources, nodes, workers)
        if self._header.kind == "search" or self._address or slot.gpu:
            return slot
        return Slot(max(slot.cpu, nodes[0].cpu // workers), 0)  # No core need idle.

    def _briefing(self) -> Briefing:
        spec, cores = self._spec, (self._slot or self._spec.resources).cpu
        # On a cluster this process is a Ray job, whose OMP_NUM_THREADS is Ray's and not the user's.
        threads = None if self._address else os.environ.get("OMP_NUM_THREADS")
        env = {"OMP_NUM_THREADS": threads or str(max(1, int(cores)))}
        env |= {name: value for name, value in os.environ.items() if name.startswith("MLFLOW_")}
        return Briefing(
            folder=str(self._folder.path),
            programs=self._programs,
            env=env | self._env,
            seed=spec.seed,
            objectives={metric.name: metric.goal for metric in spec.metric},
            progress=spec.progress,
            pip=spec.pip,
            reuses_process=self._backend.reuses_process,
            may_park=spec.parked_limit > 0,
            written_for=spec.written_for,
            given=tuple(p.name for p in parse_space(spec.parameters).parameters),
            is_search=self._header.kind == "search",
        )

    def _repeat(self, chore: Callable[[], None]) -> None:
        """Every second, or less often if it is slow, on a thread of its own."""

        def loop() -> None:
            with self._halting_on_error():
                while not self._engine.result:
                    began = time.monotonic()
                    chore()
                    time.sleep(min(max(1, 50 * (time.monotonic() - began)), 5))

        threading.Thread(target=loop, daemon=True).start()

    def _follow_cluster(self) -> None:
        from rung.backends.tune import resources

        seats, now = self._backend.seats, time.monotonic()
        if slot := self._slot:
            together = self._backend.together
            claim = Claim(slot, seats.wanted, together, self._spec.priority)
            seats.granted, must_yield = resources.claim(self._header.id, claim)
            seats.least = 0 if must_yield else together
            self._backend.node_count = sum(slot.fit(n) > 0 for n in resources.living_nodes())
            self._seated_at = now if seats.all else self._seated_at
            is_stuck = now - self._seated_at > PATIENCE_SECONDS
            self._waiting = resources.why_waiting(slot) if is_stuck and not must_yield else None
            self._waiting = "waiting: other searches have priority" if must_yield else self._waiting

    def _obey_requests(self) -> None:
        for file in sorted(self._folder.requests.glob("*.json")):
            with suppress(FileNotFoundError):  # Whoever asked has given up.
                try:
                    self._spec, refusal = self._engine.steer(json.loads(file.read_bytes())), ""
                except InputError as error:
                    refusal = str(error)
                self._backend.seats.tick(at_once=True)
                file.unlink(missing_ok=True)
                write_atomically(file.with_suffix(".answer"), refusal)

    def _supervise(self) -> NoReturn:
        """Watches the clock, the stop request and the parent, and ends the process."""
        engine, backend, note = self._engine, self._backend, None
        timeout, latest = self._spec.timeout or math.inf, time.time() + START_SECONDS
        try:
            while engine.result is None:
                if select.select([sys.stdin], [], [], 0.05)[0]:
                    self._leave()  # The parent was killed; the search dies with it.
                with self._halting_on_error(), backend.lock:
                    if self._folder.stop_request.exists():
                        engine.halt(SearchState.STOPPED, None)
                    elif time.time() - min(engine.began or latest, latest) > timeout:
                        engine.halt(SearchState.FINISHED, "out of time")
                    self._obey_requests()
                    backend.tick()
                    if note != (note := self._waiting or engine.warning):
                        self._record.update(message=note and self._redact(note))
            with backend.lock:
                self._conclude(*engine.result)
        except BaseException:
            traceback.print_exc()
        self._leave()

    def _conclude(self, state: SearchState, message: str | None) -> None:
        remove(self._folder.drafts)
        trials = self._record.trials()
        self._record.save([after for e in trials if (after := e.interrupted()) != e])
        if state is SearchState.FINISHED:
            try:
                self._require_result()
            except RungError as error:
                state = SearchState.FAILED
                message = f"{message}: {error}" if message else str(error)
        message = message and self._redact(message)
        self._record.update(state=state, message=message, ended=time.time())

    def _require_result(self) -> None:
        if self._header.kind != "search":
            final_evaluation.conclude(self._folder, self._record)
            return
        candidates = rank(self._record.trials(), over_seeds=self._spec.repeats > 1)
        if not any(candidate.can_win for candidate in candidates):
            raise RungError(why_no_winner(candidates, self._spec))

    def _leave(self) -> NoReturn:
        """Ends at once, with all that this process started. Nothing in Ray is worth saving."""
        self._backend.lock.acquire(timeout=5)  # The deaths that follow must not be recorded.
        if self._address and self._slot:
            from rung.backends.tune import resources

            withdrawing = threading.Thread(target=resources.withdraw, args=(self._header.id,))
            withdrawing.start()
            withdrawing.join(timeout=1)
        send(with_descendants([psutil.Process()]), signal.SIGKILL)
        remove(self._scratch)
        os._exit(self._exit_code)

    @contextmanager
    def _halting_on_error(self) -> Iterator[None]:
        try:
            yield
            return
        except RungError as error:
            self._exit_code = error.exit_code if isinstance(error, InputError) else 0
            message = str(error)
        except (sqlite3.Error, OSError) as error:
            traceback.print_exc()
            is_network = isinstance(error, OSError) and is_about_network(error)
            lost = f"the cluster is out of reach ({error}); resume once it is back"
            message = lost if is_network else describe_storage_fault(self._folder.path, error)
        except BaseException:
            message = traceback.format_exc()
        with self._backend.lock:
            self._engine.halt(SearchState.FAILED, message)


if __name__ == "__main__":
    sys.setswitchinterval(0.0005)  # A trial waits for each answer, while Tune's loop is busy.
    Driver(SearchFolder(Path(sys.argv[1])), Path(sys.argv[2]), *sys.argv[3:]).run()
