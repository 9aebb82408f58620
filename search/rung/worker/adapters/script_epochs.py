"""Gathers the lines that a script prints, and what it saves, into the reports of its epochs."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from rung.trial import Metrics
from rung.worker.adapters.script_saves import QUIET_SECONDS, Saves
from rung.worker.adapters.script_text import parse_metrics, split_redraws
from rung.worker.checkpoints import Saver
from rung.worker.progress import MOST_POINTS
from rung.worker.protocol import Fault, LegFault
from rung.worker.reporter import Reporter

FIRST_SAVE_SECONDS = 2
"""How long the first epoch waits for a save that comes after its line."""


@dataclass
class _Epoch:
    metrics: Metrics
    due: float
    """When it is reported, unless the next comes sooner."""
    saver: Saver | None
    position: float | None = None
    """Set once it is reported."""


class ScriptEpochs:
    """An epoch is a line with the objective. Other lines join the epoch that lacks their names."""

    def __init__(
        self,
        report: Reporter,
        pattern: str | None,
        saves: Saves,
        may_save: bool,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._report, self._pattern, self._saves, self._clock = report, pattern, saves, clock
        self._first_wait = FIRST_SAVE_SECONDS if may_save else 0
        self._latest: _Epoch | None = None
        self._next_look = 0.0
        self._leading: Metrics = {}
        self._drawn: list[Metrics] = []
        self._names: set[str] = set()
        self._unread: dict[str, str] = {}

    @property
    def has_begun(self) -> bool:
        return self._latest is not None

    def is_epoch(self, line: str) -> bool:
        return self._report.objective in self._parse(split_redraws(line)[0])

    def add(self, line: str, *, is_stale: bool = False, has_ended: bool = False) -> None:
        """`is_stale` says that the script is further on, so that its folder shows a later epoch."""
        objective, latest = self._report.objective, self._latest
        text, bars = split_redraws(line)
        for drawn in map(self._parse, bars if latest is None else ()):
            earlier = self._drawn[-1].get(objective) if self._drawn else None
            if drawn.get(objective, earlier) != earlier and len(self._drawn) < MOST_POINTS:
                self._drawn.append(drawn)
        metrics = self._parse(text)
        epoch = metrics.get("epoch", self._leading.get("epoch"))
        is_same = latest is not None and epoch is not None and epoch == latest.metrics.get("epoch")
        if objective in metrics and not (latest and is_same and latest.position is None):
            self._begin(self._leading | metrics, is_stale, has_ended)
        elif latest and objective in metrics:
            latest.metrics, self._leading = latest.metrics | self._leading | metrics, {}
        elif latest and (new := self._trailing(latest, metrics, is_same)):
            latest.metrics |= new
            if latest.position is not None:
                self._report(new, is_addition=True, has_ended=has_ended)
        elif not is_same:
            self._leading |= metrics

    def wait(self) -> None:
        """The script prints nothing for now. Reports the latest epoch once that is whole."""
        latest, saves = self._latest, self._saves
        if latest is None or self._clock() < self._next_look:
            return
        self._next_look = self._clock() + (0.02 if latest.position is None else QUIET_SECONDS)
        if saves.after_line():
            self._attach(latest)
            self._send(latest, has_ended=False)
        elif latest.position is None and self._clock() >= latest.due + 60 * saves.is_unsettled():
            self._send(latest, has_ended=False)

    def finish(self, is_sound: bool, logged: Iterable[str] = ()) -> None:
        """The script has exited: by itself, if `is_sound`. It has `logged` these to a library."""
        if self._latest:
            if is_sound and self._saves.at_exit():
                self._attach(self._latest, is_final=True)
            self._send(self._latest, has_ended=True)
            return
        for metrics in self._drawn if is_sound else ():  # It shows its metric in a bar alone.
            self._report(metrics, has_ended=True)
        if is_sound and not self._report.progress.points:
            raise LegFault(Fault.INPUT, self._why_silent(sorted(logged)))

    def _parse(self, text: str) -> Metrics:
        metrics = parse_metrics(text, self._pattern, self._unread)
        self._names |= metrics.keys() if len(self._names) < 100 else set()
        return metrics

    def _trailing(self, latest: _Epoch, metrics: Metrics, is_same: bool) -> Metrics:
        new = {name: value for name, value in metrics.items() if name not in latest.metrics}
        return (
            new if is_same or (not self._leading and new == metrics and "epoch" not in new) else {}
        )

    def _begin(self, metrics: Metrics, is_stale: bool, has_ended: bool) -> None:
        saves, previous = self._saves, self._latest
        is_previous, is_own = saves.at_line()
        saver = self._stash() if is_own and not is_stale else None
        if is_own and not (saver or is_stale):
            saves.retract()
            is_own = False
        if previous and is_previous and not is_stale and not has_ended:
            self._attach(previous)
        wait = QUIET_SECONDS
        if not is_own:
            wait += self._first_wait if previous is None else 1.5 * (saves.delay or 0)
        self._leading = {}
        if previous:
            self._send(previous, has_ended)
        self._latest = _Epoch(metrics, self._clock() + wait, saver)

    def _stash(self, is_final: bool = False) -> Saver | None:
        """None if the script changed its files while they were being copied."""
        with suppress(FileNotFoundError):
            saver = self._report.stashed(partial(self._report.checkpoints.copy, self._saves.folder))
            return saver if is_final or self._saves.is_as_taken() else None
        return None

    def _attach(self, epoch: _Epoch, is_final: bool = False) -> None:
        if (saver := self._stash(is_final)) and epoch.position is not None:
            self._report.save_late(epoch.position, saver)
        elif saver:
            epoch.saver = saver

    def _send(self, epoch: _Epoch, has_ended: bool) -> None:
        if epoch.position is None:
            saver, epoch.saver = epoch.saver, None
            self._report(epoch.metrics, saver, has_ended=has_ended)
            epoch.position = self._report.progress.position

    def _why_silent(self, logged: list[str]) -> str:
        objective = self._report.objective
        if logged or self._report.briefing.written_for:
            names = ", ".join(logged) or "nothing"
            return f"the script never logged `{objective}`. It logged: {names}"
        if text := self._unread.get(objective):
            return f"script.pattern matched `{text}` for `{objective}`, which is not a number"
        wanted = f"`{objective}=NUMBER`; set `script.pattern` for another form"
        if self._pattern:
            wanted = f"a line in which `script.pattern` finds `{objective}`"
        printed = ", ".join(sorted(self._names)) or "no metric at all"
        return f"the script never printed {wanted}. It printed: {printed}"
