"""What a worker and the driver say to each other, and the line they say it on.

A worker calls the driver over plain TCP, opening with a token that is new for each run. Going
around Ray's object store spares an actor's start-up and a copy of every checkpoint.
"""

import pickle
import socket
from collections.abc import Container
from dataclasses import dataclass, field
from typing import Any, Protocol

from rung.params import Params
from rung.store.files import Files
from rung.store.program import Program


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    token: bytes = field(repr=False)


@dataclass(frozen=True)
class Parcel:
    """A file or folder on the driver's node, which other nodes may fetch."""

    path: str
    size: int
    digest: str
    """Changes when the contents do."""


@dataclass(frozen=True)
class Briefing:
    """What a worker learns once, about the search as a whole."""

    record: str
    """A node that sees this file shares the driver's disk."""
    programs: list[Program]
    code: list[str]
    env: dict[str, str]
    seed: int
    metric: str
    pip: list[str]


@dataclass(frozen=True)
class Evaluation:
    """What to compute from a trained checkpoint."""

    validation: bool = False
    test: bool = False
    export: bool = False


@dataclass(frozen=True)
class Leg:
    """Train this config from this checkpoint until told to stop; or evaluate the checkpoint."""

    trial: int
    program: int
    config: Params
    last_epoch: int
    decisions: Container[int]
    """The epochs after which the worker waits to hear whether to go on."""
    checkpoint: Files | None = None
    checkpoint_epoch: int = 0
    """0 if there is no checkpoint, or if it is another run's that this one continues."""
    evaluation: Evaluation | None = None


@dataclass(frozen=True)
class LetGo:
    """In place of a leg: free all GPU memory, since another trial is waiting for it."""


@dataclass(frozen=True)
class Report:
    epoch: int
    metrics: dict[str, float]
    checkpoint: Files | None
    can_pause: bool


@dataclass(frozen=True)
class Ending:
    error: str | None = None
    is_fatal: bool = False
    """No trial could do better, as when the code does not import."""
    was_killed: bool = False
    """A signal or a lack of memory ended it, so that another try may succeed."""
    card_was_full: bool = False
    card_share: float = 0.0
    """The most of its GPU's memory that it used."""
    retry_with: Params | None = None
    """Changes to the config with which a new process would succeed."""
    files: Files | None = None
    """An evaluation's results, or what a script saved after its last epoch."""


class Desk(Protocol):
    """The driver, as a worker sees it. A ticket is one Tune trial, good for one leg."""

    def briefing(self) -> Briefing: ...
    def parcel(self, path: str) -> Parcel: ...
    def ask(self, ticket: str, card: str | None, held: float) -> Leg | LetGo | None: ...
    def begin(self, ticket: str, abilities: list[str]) -> None: ...
    def report(self, ticket: str, report: Report) -> bool: ...
    def end(self, ticket: str, ending: Ending) -> None: ...
    def settle(self, name: str, offer: str | None) -> str | None: ...
    def run_id(self, trial: int) -> str | None: ...


class Line:
    """One connection to the driver. Any other attribute is a method of the `Desk`."""

    def __init__(self, address: Address) -> None:
        self.socket = socket.create_connection((address.host, address.port), timeout=60)
        self.socket.settimeout(None)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.sendall(address.token)
        self.reader = self.socket.makefile("rb")
        self._writer = self.socket.makefile("wb")

    def call(self, method: str, *arguments: Any) -> Any:
        try:
            pickle.dump((method, arguments), self._writer, protocol=5)
            self._writer.flush()
            return pickle.load(self.reader)
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            raise DriverLost from error

    def __getattr__(self, method: str) -> Any:
        return lambda *arguments: self.call(method, *arguments)

    def close(self) -> None:
        for part in (self.reader, self._writer, self.socket):
            part.close()


class DriverLost(BaseException):
    """Not an `Exception`, so that the user's code neither catches it nor is blamed for it."""
