"""Packs legs onto GPUs by the memory that they were measured to need."""

import statistics
from collections import deque


class Cards:
    """Shares are fractions of one card's memory. Ray's own fraction is the least a leg gets."""

    def __init__(self) -> None:
        self.least = 0.0
        self._own: dict[int, float] = {}
        self._recent: deque[float] = deque(maxlen=25)
        self._queues: dict[str, dict[str, float]] = {}

    def share(self, trial: int) -> float:
        typical = statistics.median(self._recent) if self._recent else 0.0
        return min(1.0, max(self.least, self._own.get(trial, typical)))

    def join(self, card: str, ticket: str, trial: int) -> None:
        self._queues.setdefault(card, {})[ticket] = self.share(trial)

    def is_waiting(self, ticket: str) -> bool:
        """Whether this leg does not fit beside all that joined its card before it."""
        return any(
            sum(list(queue.values())[: list(queue).index(ticket) + 1]) > 1.001
            for queue in self._queues.values()
            if ticket in queue
        )

    def leave(self, ticket: str) -> None:
        for queue in self._queues.values():
            queue.pop(ticket, None)

    def measured(self, trial: int, share: float) -> None:
        if share:
            self._recent.append(share)
            self._own[trial] = max(share, self._own.get(trial, 0.0))

    def enlarge(self, trial: int) -> bool:
        """Gives a trial that ran out of memory more of the card; False if it had all of it."""
        share = self.share(trial)
        self._own[trial] = max(0.5, 2 * share)
        return share < 1.0
