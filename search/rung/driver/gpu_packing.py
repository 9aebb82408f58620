"""Packs legs onto GPUs by the memory that they were measured to need."""

import statistics
from collections import deque

_WHOLE = 1.001


class GpuPacking:
    """Shares are fractions of one card's memory. Ray's own fraction is the least a leg gets."""

    def __init__(self) -> None:
        self.least = 0.0
        self._own: dict[int, float] = {}
        self._recent: deque[float] = deque(maxlen=25)
        self._queues: dict[str, dict[str, float]] = {}
        self._held: dict[str, tuple[str, float]] = {}

    def share(self, trial: int) -> float:
        typical = statistics.median(self._recent) if self._recent else 0.0
        return min(1.0, max(self.least, self._own.get(trial, typical)))

    def hold(self, card: str, ticket: str, share: float) -> None:
        """A worker between legs keeps this much: its context, its data and its graphs."""
        self._held[ticket] = card, share

    def join(self, card: str, ticket: str, trial: int) -> None:
        held = self._held.get(ticket, (card, 0.0))[1]
        self._queues.setdefault(card, {})[ticket] = min(1.0, max(held, self.share(trial)))

    def is_waiting(self, ticket: str) -> bool:
        """Whether this leg does not fit beside those before it and what other workers keep."""
        for card, queue in self._queues.items():
            if ticket in queue:
                ahead = list(queue)[: list(queue).index(ticket) + 1]
                kept = (s for t, (c, s) in self._held.items() if c == card and t not in ahead)
                return sum(map(queue.__getitem__, ahead)) + sum(kept) > _WHOLE
        return False

    def must_let_go(self, ticket: str) -> bool:
        """Whether this worker, which is not training, keeps memory that a leg is waiting for."""
        card, share = self._held.get(ticket, ("", 0.0))
        queue = self._queues.get(card, {})
        is_idle = ticket not in queue or self.is_waiting(ticket)
        return bool(share) and is_idle and any(map(self.is_waiting, queue))

    def leave(self, ticket: str) -> None:
        self._held.pop(ticket, None)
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
