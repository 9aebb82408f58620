"""Runs the engine's legs in processes on the seats that Tune holds, and tells it how they go."""

import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import count

from rung.backends.tune.gpu_packing import WHOLE, GpuPacking
from rung.backends.tune.groups import GRACE_SECONDS, Group
from rung.backends.tune.nodes import Node, Process
from rung.backends.tune.seats import Answer, Seat, Seats
from rung.engine.backend import Worker
from rung.engine.engine import Engine
from rung.store.folder import SearchFolder
from rung.store.record import SearchState
from rung.store.secrets import Redactor
from rung.trial import Metrics, State
from rung.worker.protocol import (
    Channel,
    Ending,
    Fault,
    Fork,
    Kill,
    Leg,
    Offer,
    Suggestions,
    Verdict,
)

UNWIND_SECONDS = 15
"""How long a dropped trial has for its `finally` blocks and exit handlers."""
UNFIT_SECONDS = 60
"""How long to wait for a template, or for a node on which the code does load."""
MOST_UNFIT_NODES = 3
MOST_RESULTS = 100


class TuneBackend:
    """A `Backend`, and the part of the `DriverService` that is about legs."""

    engine: Engine

    def __init__(self, folder: SearchFolder, redact: Redactor, demand: Callable[[], int]) -> None:
        self._folder, self._redact = folder, redact
        self.lock = threading.RLock()
        """Held by whoever uses the engine, the record or this object."""
        self.seats, self.packing = Seats(self.turn, demand, self._lose_seat), GpuPacking()
        self.reuses_process = False
        self.together = 1
        """How many seats one leg takes."""
        self.node_count = 1
        """How many of the cluster's nodes could hold a worker."""
        self.nodes: dict[str, Node] = {}
        self._processes: dict[int, Process] = {}
        self._by_leg: dict[int, Process] = {}
        self._groups: dict[int, Group] = {}
        """By the leg of each rank."""
        self._partners: dict[Seat, list[Seat]] = {}
        self._spares: dict[Seat, Process] = {}
        self._savers: dict[Seat, Process] = {}
        self._queued: list[Seat] = []
        """Those whose leg waits for room on its card."""
        self._proven: set[tuple[str, str]] = set()
        self._unfit_since: tuple[float, str] | None = None
        self._ids, self._depth = count(), 0

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Takes the lock for one event, and afterwards hands out whatever work there now is."""
        with self.lock:
            self._depth += 1
            try:
                yield
                if self._depth == 1:
                    self.engine.dispatch()
                    self._admit()
            finally:
                self._depth -= 1

    # What the engine calls.

    @property
    def capacity(self) -> int:
        return max(self.seats.least, self.seats.granted) // self.together

    def idle_workers(self) -> list[Worker]:
        idle, size = self.seats.idle(), self.together
        if size > 1:
            idle.sort(key=lambda seat: seat.worker.node)
        starts = range(0, len(idle) - size + 1, size)
        self._partners = {idle[at]: idle[at + 1 : at + size] for at in starts}
        return [seat.worker for seat in self._partners]

    def run(self, worker: Worker, leg: Leg) -> None:
        seat = self.seats.all[worker.name]
        seat.leg = leg
        if parked := self._by_leg.get(leg.id):
            parked.seat, parked.is_parked = seat, False
            parked.card_share = max(parked.card_share, self.packing.share(leg.trial))
            parked.mailbox.put(True)
        elif self.together == 1 or leg.evaluation:
            self._queued.append(seat)
        else:
            group = Group([])
            for rank, member in enumerate([seat, *self._partners[seat]]):
                number = -1 - next(self._ids) if rank else leg.id
                member.leg = replace(leg, id=number, rank=rank, ranks=self.together)
                group.legs.append(member.leg)
                self._groups[number] = group
                self._queued.append(member)

    def cancel(self, leg: Leg) -> None:
        if process := self._by_leg.get(leg.id):
            self._dismiss(process, UNWIND_SECONDS if process.is_parked else 0)

    # What trials' processes call.

    def take(self, number: int, card_share: float) -> Leg | None:
        with self.turn():
            if (process := self._processes.get(number)) is None:
                return None
            if (seat := process.seat) and not process.leg:
                self._vacate(process)
                if seat in self._spares or self.seats.all.get(seat.worker.name) is not seat:
                    self._dismiss(process, UNWIND_SECONDS)
                else:
                    self._spares[seat] = process
            if not process.seat:
                process.card_share = card_share
        return process.mailbox.get() or None

    def begin(self, leg: int, abilities: list[str]) -> None:
        with self.turn():
            self._proven.add(self.process_of(leg).worker.place)
            if leg >= 0:
                self.engine.begin(leg, abilities)

    def meet(self, leg: int, offer: tuple[str, int] | None) -> tuple[str, int] | None:
        with self.lock:
            self.process_of(leg)
            group = self._groups[leg]
        if offer:
            group.master = offer
            group.has_master.set()
        group.has_master.wait()
        return group.master

    def report(
        self, leg: int, epoch: float, metrics: Metrics, offer: Offer, is_over: bool
    ) -> Verdict:
        if leg < 0:  # It is not rank 0, and trains on until that ends.
            return Verdict(State.RUNNING)
        with self.turn():
            if seat := self.process_of(leg).seat:
                seat.results[:-MOST_RESULTS] = []
                seat.results.append({**metrics, "training_iteration": epoch})
                if seat not in self._spares and not (self.reuses_process or self._queued):
                    self._spares[seat] = self._fork(seat)
            return self.engine.report(leg, epoch, metrics, offer, is_over)

    def save(self, leg: int, epoch: float, draft: str) -> None:
        with self.turn():
            self.process_of(leg)
            if leg >= 0:
                self.engine.save(leg, epoch, draft)

    def note_suggestions(self, leg: int, suggestions: Suggestions) -> None:
        with self.turn():
            self.process_of(leg)
            if leg >= 0:
                self.engine.note_suggestions(leg, suggestions)

    def note_ability(self, name: str) -> None:
        with self.lock:
            self.engine.note_ability(name)

    def step_aside(self, leg: int) -> None:
        """One at a time for each seat, or slow saves would pile up."""
        with self.turn():
            process = self.process_of(leg)
            if (seat := process.seat) and seat not in self._savers:
                self._savers[seat] = process
                self._vacate(process)

    def park(self, leg: int, has_room: bool, card_share: float) -> bool:
        with self.turn():
            process = self.process_of(leg)
            process.is_parked, process.card_share = True, card_share
            self._vacate(process)
            self.engine.park(leg, has_room)
        return bool(process.mailbox.get())

    def end(self, leg: int, ending: Ending) -> None:
        with self.turn():
            self._end(self.process_of(leg), ending)

    def process_of(self, leg: int) -> Process:
        """Hangs up on a process that was given up for lost."""
        if process := self._by_leg.get(leg):
            return process
        raise ConnectionError(f"leg {leg} is over")

    # What templates cause.

    def add_template(self, name: str, channel: Channel) -> Node:
        with self.turn():
            node = self.nodes.setdefault(name, Node())
            if node.channel:
                raise ConnectionError("the node has a template already")
            node.channel = channel
            node.order()
            return node

    def note_exit(self, number: int, cause: str) -> None:
        if (process := self._processes.get(number)) and (leg := process.leg):
            process.has_logged.wait(1)
            cause = _last_words(self._folder, leg) + cause
        with self.turn():
            if process:
                self._forget(process, Ending(Fault.KILLED, cause))

    def lose_template(self, name: str, node: Node) -> None:
        with self.turn():
            if self.nodes.get(name) is node:
                self.nodes.pop(name).close()
                for process in [p for p in self._processes.values() if p.worker.node == name]:
                    self._forget(process, Ending(Fault.KILLED, "its node's template was killed"))

    def free_memory(self, name: str) -> None:
        with self.turn():
            self.engine.drop_parked(lambda worker: worker.node == name)

    def tick(self) -> None:
        now = time.monotonic()
        with self.turn():
            self.seats.tick()
            for leg in filter(None, (seat.leg for seat in self._queued)):
                self.engine.hold_clock(leg.id) if leg.rank == 0 else None
            self.engine.tick()
            in_use = {seat.worker.node for seat in self.seats.all.values()}
            for name, node in list(self.nodes.items()):
                if node.channel and name in in_use:
                    node.used = now
                elif now - node.used > UNFIT_SECONDS:  # It never called, or is not needed.
                    self.lose_template(name, node)
            is_fit = (seat.worker.place not in self.seats.unfit for seat in self.seats.all.values())
            if self._unfit_since and any(is_fit):
                self._unfit_since = now, self._unfit_since[1]
            elif self._unfit_since and now - self._unfit_since[0] > UNFIT_SECONDS:
                self.engine.halt(SearchState.FAILED, self._unfit_since[1])

    def _admit(self) -> None:
        """Starts the queued legs that fit on their cards, in order. Idle processes make room."""
        blocked = set()
        for seat in list(self._queued):
            place, spare, leg = seat.worker.place, self._spares.get(seat), seat.leg
            if leg is None or place in blocked:
                continue
            need = self.packing.share(leg.trial) if seat.worker.cards else 0
            others = [
                p for p in self._processes.values() if p.worker.place == place and p is not spare
            ]
            if need and need + sum(process.card_share for process in others) > WHOLE:
                blocked.add(place)
                if need + sum(process.card_share for process in others if process.seat) <= WHOLE:
                    self._evict([process for process in others if not process.seat], place)
                continue
            self._queued.remove(seat)
            process = self._spares.pop(seat, None) or self._fork(seat)
            process.seat, process.leg, process.card_share = seat, leg, need
            self._by_leg[leg.id] = process
            process.mailbox.put(leg)

    def _evict(self, idle: list[Process], place: tuple[str, str]) -> None:
        is_under_way = any(process.is_leaving for process in idle)
        if not (is_under_way or self.engine.drop_parked(lambda worker: worker.place == place)):
            for process in idle:
                self._dismiss(process, UNWIND_SECONDS)

    def _fork(self, seat: Seat) -> Process:
        if seat.worker.node not in self.nodes:
            self.nodes[seat.worker.node] = Node()
            seat.untold.put(Answer.START_TEMPLATE)
        process = Process(next(self._ids), seat.worker)
        self._processes[process.id] = process
        self.nodes[seat.worker.node].order(Fork(process.id, seat.env))
        return process

    def _end(self, process: Process, ending: Ending) -> None:
        if (leg := process.leg) is None:
            return
        del self._by_leg[leg.id]
        process.leg, place = None, process.worker.place
        ending = replace(ending, error=ending.error and self._redact(ending.error))
        if ending.fault is not Fault.CARD_FULL:
            self.packing.measured(leg.trial, ending.card_share)
        elif self.packing.enlarge(leg.trial):
            ending = Ending(Fault.DISPLACED)
        if ending.fault is Fault.SETUP and place not in self._proven:
            self._leave_out(place, f"the trainable cannot be loaded:\n\n{ending.error}")
            ending = Ending(Fault.DISPLACED)
        self._end_rank(leg, ending)

    def _end_rank(self, leg: Leg, ending: Ending) -> None:
        """The engine hears of rank 0's end, with whichever rank's fault came first."""
        if (group := self._groups.pop(leg.id, None)) is None:
            self.engine.end(leg.id, ending)
            return
        if not group.is_ending or time.monotonic() < group.deadline:
            group.note(ending)
        if (ending.fault or leg.rank == 0) and not group.is_ending:
            group.deadline = time.monotonic() + GRACE_SECONDS
            group.has_master.set()
            for other in group.legs:
                if process := self._by_leg.get(other.id):
                    self._dismiss(process, GRACE_SECONDS)
            for seat in [seat for seat in self._queued if seat.leg in group.legs]:
                self._unqueue(seat)
        if leg.rank == 0:
            group.first = ending
        is_clean = leg.rank == 0 and not ending.fault
        is_last = not any(other.id in self._groups for other in group.legs)
        if group.first and (is_clean or (is_last and group.first.fault)) and not group.is_told:
            group.is_told = True
            self.engine.end(group.legs[0].id, ending if is_clean else group.fault or group.first)

    def _unqueue(self, seat: Seat) -> None:
        if seat in self._queued and (leg := seat.leg):
            self._queued.remove(seat)
            seat.leg = None
            self._end_rank(leg, Ending(Fault.DISPLACED))

    def _leave_out(self, place: tuple[str, str], reason: str) -> None:
        self.seats.unfit.add(place)
        self._unfit_since = time.monotonic(), reason
        nodes = {node for node, _ in self.seats.unfit}
        if not self._proven and len(nodes) >= min(self.node_count, MOST_UNFIT_NODES):
            self.engine.halt(SearchState.FAILED, reason)
        else:
            self.engine.warning = f"node {place[0][:8]} is left out: {reason.splitlines()[-1]}"

    def _vacate(self, process: Process) -> None:
        if process.seat:
            process.seat.free()
        process.seat = None

    def _dismiss(self, process: Process, grace: float) -> None:
        process.is_leaving = True
        self._spares = {seat: spare for seat, spare in self._spares.items() if spare is not process}
        process.mailbox.put(False)
        if node := self.nodes.get(process.worker.node):
            node.order(Kill(process.id, grace))

    def _forget(self, process: Process, ending: Ending) -> None:
        """The process is gone, or out of reach. `ending` is that of its leg, if it has one."""
        self._processes.pop(process.id, None)
        self._savers = {seat: saver for seat, saver in self._savers.items() if saver is not process}
        self._spares = {seat: spare for seat, spare in self._spares.items() if spare is not process}
        process.mailbox.put(False)
        self._vacate(process)
        self._end(process, ending)

    def _lose_seat(self, seat: Seat, has_died: bool) -> None:
        """Its processes hold resources that are no longer the search's, if they live at all."""
        lost = Ending(Fault.KILLED, "its worker or its node was lost, as when memory runs out")
        ending, left = lost if has_died else Ending(Fault.DISPLACED), self.seats.all.values()
        self._unqueue(seat)
        is_last = all(other.worker.place != seat.worker.place for other in left)
        for process in list(self._processes.values()):
            is_its = process.seat is seat or self._spares.get(seat) is process
            is_stranded = is_last and process.worker.place == seat.worker.place
            if is_its or (is_stranded and (process.is_parked or has_died)):
                self._dismiss(process, 0 if process.seat else UNWIND_SECONDS)
                self._forget(process, ending)


def _last_words(folder: SearchFolder, leg: Leg) -> str:
    """The end of a trial's output, without the list of modules that follows a crash."""
    log = folder.log("probe" if leg.is_probe else leg.trial)
    text = log.read_bytes()[-20_000:].decode(errors="replace") if log.exists() else ""
    return re.sub(r"\nExtension modules: .*\n", "", text)[-1500:]
