"""Which trials climb the rungs."""

from collections.abc import Sequence
from typing import Protocol

from rung.trial import Trial


class Scheduler(Protocol):
    """Its answers follow from the trials that it was told of. `left` counts unstarted trials."""

    def update(self, trial: Trial) -> None:
        """The trial is new, has reached a rung, or has changed its state."""

    def promotions(self, left: int) -> Sequence[int]:
        """The paused trials that deserve a worker more than a new one does, the best first."""

    def goes_on(self, trial: Trial, left: int, can_pause: bool) -> bool:
        """Whether a trial that has just reached a rung keeps its worker."""


class NoScheduler:
    """Every trial trains to its end."""

    def update(self, trial: Trial) -> None:
        pass

    def promotions(self, left: int) -> Sequence[int]:
        return ()

    def goes_on(self, trial: Trial, left: int, can_pause: bool) -> bool:
        return True
