"""One run of a search, from joining a cluster to writing how it ended."""

import math
import os
import select
import signal
import sqlite3
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

import psutil

from rung.driver import final_evaluation
from rung.driver.dispatcher import Dispatcher
from rung.driver.server import Server, describe_storage_fault
from rung.driver.sizing import Slot, choose_slot
from rung.errors import InputError, RungError
from rung.results.ranking import rank, why_no_winner
from rung.spec.model import Spec
from rung.store.files import remove
from rung.store.folder import SearchFolder
from rung.store.program import Program
from rung.store.record import Record, SearchState
from rung.store.secrets import Redactor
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
        self._header = self._record.header()
        self._spec = Spec.model_validate(self._header.spec)
        self._env = folder.private().env
        self._redact = Redactor(self._env)
        self._dispatcher = Dispatcher(folder, self._record, self._spec, self._redact)
        self._slot: Slot | None = None
        self._exit_code = 0

    def run(self) -> NoReturn:
        supervisor = threading.Thread(target=self._supervise)
        supervisor.start()
        with self._halting_on_error():
            if self._dispatcher.result is None:
                remove(self._folder.drafts)
                self._folder.drafts.mkdir()
                (self._folder.drafts / "reserve").write_bytes(bytes(RESERVE_BYTES))
                self._train()
        while True:
            supervisor.join()

    def _train(self) -> None:
        from rung.driver import cluster, embedded  # Not needed if nothing is left to train.

        importing = threading.Thread(target=__import__, args=("rung.driver.pool",))
        importing.start()
        if self._address:
            cluster.connect(self._address)
        else:
            embedded.start(self._workers(), self._scratch)
        signal.signal(signal.SIGTERM, lambda *_: self._folder.stop_request.touch())
        slot = self._choose_slot(cluster.nodes())
        self._dispatcher.packing.least = slot.gpu
        self._dispatcher.capacity = cluster.claim(self._header.id, slot, self._workers())
        self._slot = slot
        threading.Thread(target=self._follow_cluster, args=(slot,), daemon=True).start()
        host = cluster.own_address()
        server = Server(host, self._folder, self._dispatcher, self._briefing(), self._redact)
        importing.join()
        from rung.driver.pool import run_pool

        run_pool(self._dispatcher, server.address, slot, self._scratch)

    def _workers(self) -> int:
        demand = self._dispatcher.demand()
        return min(demand, self._spec.concurrency or demand)

    def _choose_slot(self, nodes: list[Slot]) -> Slot:
        slot = choose_slot(self._spec.resources, nodes, self._workers())
        if self._header.kind == "search" or self._address or slot.gpu:
            return slot
        return Slot(max(slot.cpu, nodes[0].cpu // self._workers()), 0)  # No core need idle.

    def _briefing(self) -> Briefing:
        programs = [Program(**fields) for fields in self._header.programs]
        for program in programs:
            program.data = {v: str(self._folder.path / path) for v, path in program.data.items()}
        tracking = {k: v for k, v in os.environ.items() if k.startswith("MLFLOW_")}
        return Briefing(
            record=str(self._folder.record),
            programs=programs,
            code=[str(self._folder.code(index)) for index in range(len(programs))],
            env=tracking | self._env,
            seed=self._spec.seed,
            metric=self._spec.metric[0].name,
            pip=self._spec.pip,
        )

    def _follow_cluster(self, slot: Slot) -> None:
        from rung.driver import cluster

        last_worked, note = time.monotonic(), None
        with self._halting_on_error():
            while not self._dispatcher.result:
                self._dispatcher.capacity = cluster.claim(self._header.id, slot, self._workers())
                if self._dispatcher.has_workers:
                    last_worked = time.monotonic()
                is_stuck = time.monotonic() - last_worked > PATIENCE_SECONDS
                old, note = note, cluster.why_waiting(slot) if is_stuck else None
                with self._dispatcher.turn:
                    if note != old and not self._dispatcher.result:
                        self._record.update(message=note)
                time.sleep(1)

    def _supervise(self) -> NoReturn:
        """Watches the clock, the stop request and the parent, and ends the process."""
        dispatcher = self._dispatcher
        timeout, latest = self._spec.timeout or math.inf, time.monotonic() + START_SECONDS
        try:
            while dispatcher.result is None:
                if select.select([sys.stdin], [], [], 0.05)[0]:
                    self._leave()  # The parent was killed; the search dies with it.
                if self._folder.stop_request.exists():
                    dispatcher.halt(SearchState.STOPPED, None)
                elif time.monotonic() - min(dispatcher.began or latest, latest) > timeout:
                    dispatcher.halt(SearchState.FINISHED, "out of time")
                with self._halting_on_error():
                    dispatcher.check_clock()
            with dispatcher.turn:
                self._conclude(*dispatcher.result)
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
        if self._address and self._slot:
            from rung.driver import cluster

            withdrawing = threading.Thread(target=cluster.withdraw, args=(self._header.id,))
            withdrawing.start()
            withdrawing.join(timeout=1)
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                child.kill()
        remove(self._scratch)
        os._exit(self._exit_code)

    @contextmanager
    def _halting_on_error(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self._exit_code = error.exit_code
            self._dispatcher.halt(SearchState.FAILED, str(error))
        except (sqlite3.Error, OSError) as error:
            traceback.print_exc()
            self._dispatcher.halt(SearchState.FAILED, describe_storage_fault(error))
        except BaseException:
            self._dispatcher.halt(SearchState.FAILED, traceback.format_exc())
