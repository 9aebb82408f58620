"""Tells which epoch a script's save belongs to: the one printed before it, or the one after."""

import math
import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from rung.processes import with_descendants
from rung.store.files import stamp, walk

QUIET_SECONDS = 0.25
"""How long the folder must stay unchanged for a save of several files to count as whole."""
RACE_SECONDS = 0.05
"""A script that does not wait for Rung may seem to save on either side of a line this near."""
_LOGS = re.compile(r"\.(log|csv|tsv|jsonl|out)$|tfevents")

Listing = dict[Path, tuple[int, int]]


class Saves:
    """A script saves each kind of file either before it prints an epoch's line, or after.

    That is learnt from when the kind first appears. The largest kind stands for the weights.
    """

    def __init__(
        self, folder: Path, runs_ahead: bool, clock: Callable[[], float] = time.time
    ) -> None:
        self._race = RACE_SECONDS if runs_ahead else -math.inf
        self.folder, self._clock = folder.resolve(), clock
        self.delay: float | None = None
        """The longest that a save came after its line."""
        self._taken = self._latest = self._listing()
        self._changed_at = clock()
        self._line_at: float | None = None
        self._has_save = False
        """Whether the latest line has its save."""
        self._comes_first: dict[str, bool] = {}
        self._sizes: dict[str, int] = {}

    def at_line(self) -> tuple[bool, bool]:
        """The objective was printed. Is there a new save of the line before, and one of this?"""
        listing, now, previous = self._listing(), self._clock(), self._line_at
        kind, self._line_at = self._saved_kind(listing, previous is not None), now
        had_save, self._has_save = self._has_save and self.delay is not None, False
        if kind is None:
            return False, False
        newest = _newest(listing)
        if kind not in self._comes_first:
            is_close = previous is None or now - newest < 0.15 * (now - previous) > 0.015
            self._comes_first[kind] = is_close
        self._has_save = self._comes_first[kind] or (had_save and now - newest < 5 * self._race)
        if previous is None:
            self._comes_first |= dict.fromkeys(map(self._kind, listing), True)
        elif not self._has_save:
            self._note_delay(listing, previous)
        self._taken = listing
        return not self._has_save, self._has_save

    def after_line(self) -> bool:
        """Whether a save of the latest line has just become whole."""
        listing, now = self._listing(), self._clock()
        if listing != self._latest:
            self._latest, self._changed_at = listing, now
        kind = self._saved_kind(listing)
        if kind is None or self._line_at is None:
            return False
        is_near = not self._has_save and _newest(listing) - self._line_at < self._race
        if self._comes_first.get(kind) and not is_near:
            return False
        if now - self._changed_at < QUIET_SECONDS or self._is_being_written():
            return False
        self._comes_first.setdefault(kind, False)
        self._has_save, self._taken = True, listing
        self._note_delay(listing, self._line_at)
        return True

    def is_unsettled(self) -> bool:
        """Whether a save that may belong to the latest line has begun."""
        kind = self._saved_kind(self._listing())
        return kind is not None and not self._comes_first.get(kind)

    def at_exit(self) -> bool:
        """Whether anything was saved since the last save that was taken."""
        return (listing := self._listing()) != self._taken and bool(listing)

    def is_as_taken(self) -> bool:
        def weights(listing: Listing) -> Listing:
            return {file: s for file, s in listing.items() if not _LOGS.search(file.name)}

        is_open = self._race > 0 and self._is_being_written()
        return not is_open and weights(self._listing()) == weights(self._taken)

    def retract(self) -> None:
        """The latest line's save was not whole yet, so `after_line` is to take it."""
        self._has_save = False

    def _saved_kind(self, listing: Listing, is_counted: bool = True) -> str | None:
        """The kind of the largest changed file, unless that is small beside earlier saves."""
        changed = [
            f for f in listing if listing[f] != self._taken.get(f) and not _LOGS.search(f.name)
        ]
        if not changed:
            return None
        largest = max(changed, key=listing.__getitem__)
        kind, size = self._kind(largest), listing[largest][0]
        if is_counted:
            self._sizes[kind] = max(size, self._sizes.get(kind, 0))
        return (
            kind
            if 10 * self._sizes.get(kind, size) >= max(self._sizes.values(), default=0)
            else None
        )

    def _kind(self, file: Path) -> str:
        return re.sub(r"[\d.]+", "0", file.relative_to(self.folder).as_posix())

    def _note_delay(self, listing: Listing, line_at: float) -> None:
        self.delay = max(self.delay or 0, _newest(listing) - line_at)

    def _listing(self) -> Listing:
        return {file: found for file in walk(self.folder) if (found := stamp(file))}

    def _is_being_written(self) -> bool:
        for process in with_descendants([psutil.Process()]):
            with suppress(psutil.Error):
                paths = (Path(file.path) for file in process.open_files())
                if any(p.is_relative_to(self.folder) and not _LOGS.search(p.name) for p in paths):
                    return True
        return False


def _newest(listing: Listing) -> float:
    """When the weights last changed."""
    return max(time_ for file, (_, time_) in listing.items() if not _LOGS.search(file.name)) / 1e9
