"""Packs legs onto GPUs by the memory that they were measured to need."""

import statistics
from collections import deque

WHOLE = 1.001
"""One card, with some room for rounding."""


class GpuPacking:
    """Shares are fractions of one card's memory. Ray's own fraction is the least a leg gets."""

    def __init__(self) -> None:
        self.least = 0.0
        self._own: dict[int, float] = {}
        self._recent: deque[float] = deque(maxlen=25)

    def share(self, trial: int) -> float:
        typical = statistics.median(self._recent) if self._recent else 0.0
        return min(1.0, max(self.least, self._own.get(trial, typical)))

    def measured(self, trial: int, share: float) -> None:
        if share:
            self._recent.append(share)
            self._own[trial] = max(share, self._own.get(trial, 0.0))

    def enlarge(self, trial: int) -> bool:
        """Gives a trial that ran out of memory more of the card; False if it had all of it."""
        share = self.share(trial)
        self._own[trial] = max(0.5, 2 * share)
        return share < 1.0
