"""The processes of a leg that runs on several workers, which end as one."""

import threading
from dataclasses import dataclass, field

from rung.worker.protocol import Ending, Fault, Leg

GRACE_SECONDS = 5
"""How long the other ranks have to end by themselves once one has failed, or rank 0 has ended."""


@dataclass(eq=False)
class Group:
    legs: list[Leg]
    """By rank. Only the first is the engine's."""
    master: tuple[str, int] | None = None
    has_master: threading.Event = field(default_factory=threading.Event)
    fault: Ending | None = None
    deadline: float = 0
    """After it, a rank's death is Rung's own doing."""
    first: Ending | None = None
    """Rank 0's."""
    is_told: bool = False

    @property
    def is_ending(self) -> bool:
        return self.deadline > 0

    def note(self, ending: Ending) -> None:
        """One rank's loss makes the others fail, so a lost rank or else the first is the cause."""
        is_loss = ending.fault in (Fault.KILLED, Fault.DISPLACED)
        is_first_loss = (
            is_loss and self.fault and self.fault.fault not in (Fault.KILLED, Fault.DISPLACED)
        )
        if ending.fault and (self.fault is None or is_first_loss):
            self.fault = ending
