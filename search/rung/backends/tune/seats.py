"""The workers that Tune holds for a search, and the tickets that keep them."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from queue import Empty, SimpleQueue
from typing import Any

from rung.engine.backend import Worker
from rung.worker.protocol import Leg

IDLE_SECONDS = 30
"""How long a worker without work stays: starting one again takes seconds."""
ABSENT_SECONDS = 30
"""A worker that has had no ticket for this long is taken to be gone."""

Results = list[dict[str, Any]]


class Answer(Enum):
    START_TEMPLATE = auto()


@dataclass(eq=False)
class Seat:
    """One actor. So as not to wait for Tune, it may start a leg before that leg's ticket comes."""

    worker: Worker
    env: dict[str, str]
    ticket: str | None = None
    seen: float = 0
    leg: Leg | None = None
    results: Results = field(default_factory=list)
    untold: SimpleQueue[Results | Answer] = field(default_factory=SimpleQueue)
    """For the actor: the results of the legs that Tune has yet to hear of."""
    is_leaving: bool = False

    def free(self) -> None:
        if self.leg:
            self.untold.put(
                [{**result, "config": self.leg.config} for result in self.results or [{}]]
            )
        self.leg, self.results = None, []


class Seats:
    """`turn` guards all of it. `lose` is told of a seat that is gone, and whether it died."""

    def __init__(
        self,
        turn: Callable[[], AbstractContextManager[object]],
        demand: Callable[[], int],
        lose: Callable[[Seat, bool], None],
    ) -> None:
        self._turn, self._demand, self._lose = turn, demand, lose
        self.all: dict[str, Seat] = {}
        self.granted = 1
        """How many workers the cluster allows the search now."""
        self.least = 1
        """How many it asks for all the same, so that it gets the next that fall free."""
        self.unfit: set[tuple[str, str]] = set()
        """Places that cannot load the code. Their seats stay empty, so that Tune finds others."""
        self._tickets: set[str] = set()
        self._peak = (1, 0.0)

    @property
    def wanted(self) -> int:
        """How many workers there is work for, or lately was."""
        return max(1, self._peak[0]) + self._count_unfit()

    @property
    def capacity(self) -> int:
        return max(self.least, min(self.granted, self.wanted))

    def idle(self) -> list[Seat]:
        seats = [s for s in self.all.values() if s.worker.place not in self.unfit]
        room = self.capacity - self._count_unfit() - sum(seat.leg is not None for seat in seats)
        gets_ticket = len(self._tickets) <= self.capacity
        return [
            seat
            for seat in seats
            if not (seat.leg or seat.is_leaving or seat.untold.qsize() > 1)
            and (gets_ticket or (seat.ticket and seat.untold.empty()))
        ][: max(room, 0)]

    def issue(self, ticket: str) -> bool:
        """Whether Tune should schedule one more worker under this ticket."""
        busy = sum(seat.leg is not None for seat in list(self.all.values()))
        if is_issued := len(self._tickets) < max(self.capacity, busy):
            self._tickets.add(ticket)
        return is_issued

    def retire(self, ticket: str, *, has_failed: bool) -> bool:
        """Tune is done with the ticket. Returns whether a worker had it."""
        self._tickets.discard(ticket)
        seat = next((seat for seat in list(self.all.values()) if seat.ticket == ticket), None)
        if seat and has_failed:
            self.remove(seat.worker.name, has_died=True)
        elif seat:
            seat.ticket, seat.seen = None, time.monotonic()
        return seat is not None

    def serve(self, worker: Worker, env: dict[str, str], ticket: str) -> Results | Answer | None:
        """For an actor: waits until one of its legs is over. None says that it is not needed."""
        with self._turn():
            seat = self.all.setdefault(worker.name, Seat(worker, env))
            seat.ticket, seat.is_leaving = ticket, False
        while self.all.get(worker.name) is seat:
            with suppress(Empty):
                answer = seat.untold.get(timeout=0.5)
                with self._turn():  # The seat may have been waiting for Tune to catch up.
                    return answer
            with self._turn():
                is_surplus = sum(not s.is_leaving for s in self.all.values()) > self.capacity
                if is_surplus and not seat.leg and seat.untold.empty():
                    seat.is_leaving = True
                    break
        return None

    def remove(self, name: str, *, has_died: bool) -> None:
        with self._turn():
            if seat := self.all.pop(name, None):
                self._lose(seat, has_died)

    def tick(self, at_once: bool = False) -> None:
        now, demand = time.monotonic(), self._demand()
        if at_once or demand >= self._peak[0] or now - self._peak[1] > IDLE_SECONDS:
            self._peak = (demand, now)
        for seat in list(self.all.values()):
            if seat.ticket is None and now - seat.seen > ABSENT_SECONDS:
                self.remove(seat.worker.name, has_died=False)

    def _count_unfit(self) -> int:
        return sum(seat.worker.place in self.unfit for seat in list(self.all.values()))
