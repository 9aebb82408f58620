"""The driver's view of each node's template, and of the processes forked from it."""

import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Any

from rung.backends.tune.seats import Seat
from rung.engine.backend import Worker
from rung.worker.protocol import Channel, Fork, Kill, Leg


@dataclass(eq=False)
class Process:
    id: int
    worker: Worker
    """The one that it was forked for. It keeps that one's node and cards."""
    seat: Seat | None = None
    """The seat that it occupies, from the start of a leg until it parks, exits or asks for more."""
    leg: Leg | None = None
    mailbox: SimpleQueue[Any] = field(default_factory=SimpleQueue)
    """The answer that it is waiting for."""
    card_share: float = 0
    """What it holds while it has no seat, or was allowed while it has one."""
    is_parked: bool = False
    is_leaving: bool = False
    has_logged: threading.Event = field(default_factory=threading.Event)


@dataclass
class Node:
    used: float = field(default_factory=time.monotonic)
    channel: Channel | None = None
    """None until its template has called."""
    _orders: list[Fork | Kill] = field(default_factory=list)

    def order(self, *orders: Fork | Kill) -> None:
        self._orders += orders
        while self.channel and self._orders:
            with suppress(OSError):  # The thread that reads from it will notice.
                self.channel.send(self._orders.pop(0))

    def close(self) -> None:
        """The template then ends, with all that it forked."""
        if self.channel:
            with suppress(OSError):
                self.channel.socket.shutdown(socket.SHUT_RDWR)
