"""Where legs run, as the engine sees it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from rung.worker.protocol import Leg


@dataclass(frozen=True)
class Worker:
    """Room for one leg at a time."""

    name: str
    node: str = ""
    cards: str = ""

    @property
    def place(self) -> tuple[str, str]:
        """A parked trial can go on only with a worker of the same place."""
        return self.node, self.cards


class Backend(Protocol):
    """It tells the engine what becomes of each leg, and then calls `Engine.dispatch`.

    Every leg that was run gets one call of `Engine.end`, even if it was cancelled.
    """

    @property
    def capacity(self) -> int:
        """How many workers the search may use now."""

    def idle_workers(self) -> Sequence[Worker]: ...

    def run(self, worker: Worker, leg: Leg) -> None:
        """Starts the leg or, if it is parked, lets it go on."""

    def cancel(self, leg: Leg) -> None:
        """Ends a leg that is parked or has hung."""
