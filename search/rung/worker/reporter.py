"""Hands each epoch to the driver, without making training wait for a large checkpoint."""

import math
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from rung.errors import RungError
from rung.store.files import Files
from rung.worker.protocol import Desk, Leg, Report
from rung.worker.state import Snapshot

LARGE_BYTES = 1_000_000


class LegOver(BaseException):
    """Unwinds the user's code. Not an `Exception`, so that their handlers let it pass."""


class Reporter:
    def __init__(self, desk: Desk, ticket: str, leg: Leg) -> None:
        self._desk, self._ticket, self._leg = desk, ticket, leg
        self._sender = ThreadPoolExecutor(1)
        self._sending: Future[bool] | None = None
        self._needs_verifying = leg.checkpoint is None
        self.epoch = 0

    @property
    def is_complete(self) -> bool:
        return self.epoch >= self._leg.last_epoch

    def __call__(
        self, metrics: Any, checkpoint: Snapshot | Files | None = None, *, can_pause: bool = False
    ) -> None:
        """Reports one more epoch. Raises LegOver if there should be no other.

        The last epoch returns all the same, so that code after the user's loop gets to run.
        """
        if self.is_complete or not self.wait():
            raise LegOver
        if not isinstance(metrics, Mapping):
            raise RungError(f"an epoch must give a dict of metrics, not {metrics!r:.80}")
        self.epoch += 1
        numbers = numeric(metrics)
        is_large = isinstance(checkpoint, Snapshot) and checkpoint.size > LARGE_BYTES
        may_end = self.epoch in self._leg.decisions or not math.isfinite(sum(numbers.values()))
        if is_large and not may_end:
            self._sending = self._sender.submit(
                self._send, self.epoch, numbers, checkpoint, can_pause
            )
        elif not self._send(self.epoch, numbers, checkpoint, can_pause) and not self.is_complete:
            raise LegOver

    def wait(self) -> bool:
        """Waits until the latest epoch is recorded, and says whether to go on."""
        sending, self._sending = self._sending, None
        return sending is None or sending.result()

    def _send(
        self, epoch: int, metrics: dict[str, float], state: Snapshot | Files | None, can_pause: bool
    ) -> bool:
        if isinstance(state, Snapshot):
            state, self._needs_verifying = state.files(verify=self._needs_verifying), False
        return self._desk.report(self._ticket, Report(epoch, metrics, state, can_pause))


def numeric(metrics: Mapping[Any, Any], prefix: str = "") -> dict[str, float]:
    """The values that are single numbers, tensors and NumPy's included. Nested names join by /."""
    numbers: dict[str, float] = {}
    for name, value in metrics.items():
        if isinstance(value, Mapping):
            numbers |= numeric(value, f"{prefix}{name}/")
        elif not isinstance(value, str | bytes):
            with suppress(TypeError, ValueError, RuntimeError, OverflowError):
                numbers[f"{prefix}{name}"] = float(
                    value.item() if hasattr(value, "item") else value
                )
    return numbers
