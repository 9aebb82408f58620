"""Hands each epoch to the driver and obeys its verdict, whatever the form of the code."""

import os
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from rung.errors import RungError
from rung.store.files import remove, size_of
from rung.trial import Metrics, State
from rung.worker import lingering
from rung.worker.checkpoints import Checkpoints, Saver
from rung.worker.gpu import MemoryGauge
from rung.worker.numbers import numeric
from rung.worker.progress import MOST_EPOCHS, Progress
from rung.worker.protocol import Briefing, DriverService, Leg, Offer

_OWN = "the code itself"
LARGE_BYTES = 1_000_000
"""A checkpoint above this size is written while the next epoch trains."""


class LegOver(BaseException):
    """Unwinds the user's code. Not an `Exception`, so that their handlers let it pass."""


@dataclass
class _Point:
    epoch: float
    metrics: Metrics
    saver: Saver | None
    can_resume: bool


class Reporter:
    current: ClassVar["Reporter | None"] = None
    """That of the leg which this process runs, for adapters that hook into a library."""

    def __init__(
        self,
        driver: DriverService,
        briefing: Briefing,
        leg: Leg,
        checkpoints: Checkpoints,
        gauge: MemoryGauge | None,
        on_first: Callable[[], None],
    ) -> None:
        self.leg, self.checkpoints, self.objective = leg, checkpoints, briefing.metric
        self._driver, self._gauge, self._on_first = driver, gauge, on_first
        self.briefing = briefing
        start = leg.checkpoint.epoch if leg.checkpoint else 0
        self.progress = Progress(briefing.progress, briefing.metric, start, bool(leg.checkpoint))
        self.halting: Callable[[], AbstractContextManager[object]] = nullcontext
        """Keeps code that runs outside this process still while it is parked."""
        self.progress.may_be_endless = not briefing.written_for
        self.before_sending: Callable[[], None] = lambda: None
        self.is_led: Callable[[], bool] = lambda: False
        """Whether a hooked library has the objective, and is about to report it."""
        self.source: str | None = None
        self.was_cut = self.is_over = False
        self._scored: float | None = None
        self._repeats_points = leg.repeats_points
        self._held: list[_Point] = []
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None
        self._turn, self._pid = threading.RLock(), os.getpid()

    def claim(self, source: str = _OWN, *, is_library: bool = False) -> bool:
        """Code may give the objective in several ways at once. The first of them is the curve."""
        if self.source is None and (is_library or not self.is_led()):
            self.source = _OWN if self.progress.points else source
        return self.source == source

    def step_through(
        self, step: Callable[[], Any], saver: Saver | None, can_resume: bool, end_key: str = ""
    ) -> None:
        """Trains code that Rung steps itself, one epoch a step, for as long as it is wanted."""
        progress, last = self.progress, self.leg.last_epoch or self.leg.config["epochs"]
        goes_on = progress.position < last
        while goes_on:
            metrics = _checked(step())
            progress.position += 1
            is_last = progress.position >= last or bool(metrics.get(end_key))
            point = _Point(progress.position, metrics, saver, can_resume)
            state = self._send(point, is_over=is_last, is_stepped=True)
            is_promoted = state is State.PAUSED and not can_resume and self._park()
            goes_on = is_promoted or (state is State.RUNNING and not is_last)

    def __call__(
        self,
        metrics: Any,
        saver: Saver | None = None,
        *,
        can_resume: bool = False,
        is_addition: bool = False,
        has_ended: bool = False,
    ) -> None:
        """Reports for code that runs its own loop. Waits while parked; raises LegOver to stop."""
        if os.getpid() != self._pid:
            raise RungError("report from the trial's own process, not from one that it forked")
        with self._turn:
            if self.is_over:
                raise LegOver
            progress, last, numbers = self.progress, self.leg.last_epoch, _checked(metrics)
            is_after_last = last is not None and progress.position >= last
            is_addition |= is_after_last and self.objective not in numbers
            numbers = progress.place(numbers, is_addition=is_addition)
            point = _Point(progress.position, numbers, saver, can_resume)
            if progress.is_past(last, slack=1):
                self._cut()
            if not numbers and not saver:
                return
            if self.objective in numbers:
                self._repeats_points |= self._scored == point.epoch
                self._scored = point.epoch
            # Epoch N of N is one too many if the count starts at 0, unless 0 was untrained.
            if self._repeats_points or progress.is_past(last):
                self._hold(point)
            else:
                self._obey(self._send(point, has_ended))

    def save_late(self, epoch: float, saver: Saver) -> None:
        """Adds a checkpoint to an epoch that was reported without it."""
        if self._held and self._held[-1].epoch == epoch:
            self._held[-1].saver = self.stashed(saver)
        elif not self.leg.is_probe:
            self.wait()
            self._save(epoch, saver)

    def stashed(self, saver: Saver) -> Saver:
        """Saves now, and gives a saver that only moves the result."""
        stash = self.checkpoints.draft()
        if rest := saver(stash):
            rest()
        return _Stash(stash)

    def finish(self) -> None:
        """The code came to its own end."""
        while self._held and not self.is_over:
            self._send(self._held.pop(0), is_over=True)

    def wait(self) -> None:
        """Returns once the latest epoch is recorded."""
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def close(self) -> None:
        self._writer.shutdown()

    @property
    def cut_note(self) -> str | None:
        if self.was_cut and self.leg.last_epoch is None and self.progress.may_be_endless:
            return f"the code had not ended after {MOST_EPOCHS:,} epochs; set `epochs` in the spec"
        return None

    def _hold(self, point: _Point) -> None:
        """Keeps a point back until it is known to be whole, and within the limit."""
        point.saver = point.saver and self.stashed(point.saver)
        if self._held and self._held[-1].epoch == point.epoch:
            before = self._held.pop()
            if not point.saver and self.objective not in point.metrics:
                point.saver, point.can_resume = before.saver, before.can_resume
            point.metrics = before.metrics | point.metrics
        self._held.append(point)
        last = self.leg.last_epoch
        while len(self._held) > 1 and not (last and self._held[0].epoch > last):
            self._obey(self._send(self._held.pop(0), is_over=False))

    def _cut(self) -> None:
        last = self.leg.last_epoch
        self._held = [point for point in self._held if not last or point.epoch <= last]
        self.finish()
        self.was_cut = self.is_over = True
        raise LegOver

    def _obey(self, state: State) -> None:
        if state is not State.RUNNING and not (state is State.PAUSED and self._park()):
            self.is_over = True
            raise LegOver

    def _park(self) -> bool:
        if not self.briefing.may_park:
            return False
        with self.halting():
            self.wait()
            family, gauge = lingering.family(), self._gauge
            if lingering.is_in_the_way(family):
                return False
            share = gauge.read(os.getpid()) if gauge else 0
            has_room = lingering.has_room(family) and not (gauge and gauge.free() < 2 * gauge.peak)
            return self._driver.park(self.leg.id, has_room, share)

    def _send(self, point: _Point, is_over: bool, is_stepped: bool = False) -> State:
        self.wait()
        on_first, self._on_first = self._on_first, lambda: None
        on_first()
        self.before_sending()
        offer = Offer.STATE if point.can_resume else Offer.WEIGHTS
        offer = offer if point.saver else Offer.NOTHING
        verdict = self._driver.report(self.leg.id, point.epoch, point.metrics, offer, is_over)
        if verdict.wants_checkpoint and point.saver:
            is_leaving = is_over or (verdict.state is not State.RUNNING and point.can_resume)
            if is_stepped and is_leaving and not (self._gauge or self.briefing.reuses_process):
                family = lingering.family()
                if lingering.has_room(family) and not lingering.is_in_the_way(family):
                    self._driver.step_aside(self.leg.id)
            self._save(point.epoch, point.saver)
        return verdict.state

    def _save(self, epoch: float, saver: Saver) -> None:
        draft = self.checkpoints.draft()
        try:
            rest = saver(draft)
        except BaseException:
            remove(draft)
            raise

        def finish() -> None:
            with self.checkpoints.writing():
                if rest:
                    rest()
            self._driver.save(self.leg.id, epoch, self.checkpoints.hand_over(draft))

        if rest or size_of(draft) > LARGE_BYTES:
            self._writing = self._writer.submit(finish)
        else:
            finish()


class _Stash:
    """A saver for files that are saved already. They are removed if nobody asks for them."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def __call__(self, draft: Path) -> None:
        self._folder.replace(draft)

    def __del__(self) -> None:
        remove(self._folder)


def _checked(metrics: Any) -> Metrics:
    if not isinstance(metrics, Mapping):
        raise RungError(f"an epoch must give a dict of metrics, not {metrics!r:.80}")
    return numeric(metrics)
