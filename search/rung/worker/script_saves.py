"""Matches what a script saves to the epoch that it printed just before or just after."""

import math
import queue
import time
from contextlib import suppress
from pathlib import Path

import psutil

from rung.store.files import Files, read_files, walk
from rung.worker.reporter import Reporter

GLANCE_SECONDS = 0.01
QUIET_SECONDS = 0.25
"""How long the folder must stay unchanged for a save of several files to count as whole."""


class Folder:
    def __init__(self, path: Path) -> None:
        self._path = path.resolve()
        self._taken = self.listing()

    def listing(self) -> object:
        try:
            return [(f, (s := f.stat()).st_size, s.st_mtime_ns) for f in walk(self._path)]
        except FileNotFoundError:
            return object()

    def is_open_in(self, pid: int) -> bool:
        with suppress(psutil.Error):
            files = psutil.Process(pid).open_files()
            return any(Path(file.path).is_relative_to(self._path) for file in files)
        return False

    def take(self) -> Files | None:
        """The contents, if they are new and did not change while being read."""
        before = self.listing()
        try:
            files = read_files(self._path) if before != self._taken else None
        except FileNotFoundError:
            return None
        if not files or before != self.listing():
            return None
        self._taken = before
        return files


def follow(
    epochs: queue.Queue[dict[str, float] | None],
    folder: Folder,
    pid: int,
    report: Reporter,
    last: int,
) -> None:
    """Reports each queued epoch with the folder's contents once that is quiet. None ends it.

    If the next line comes sooner, the epoch gets what the folder held when it was first still.
    The last epoch waits for the script to exit, which may save only then.
    """
    metrics = epochs.get()
    while metrics is not None:
        quiet = math.inf if report.epoch + 1 == last else QUIET_SECONDS
        early, listing, changed = None, folder.listing(), time.monotonic()
        while True:
            with suppress(queue.Empty):
                following = epochs.get(timeout=GLANCE_SECONDS)
                report(metrics, (folder.take() if following is None else None) or early)
                break
            if listing != (listing := folder.listing()):
                changed = time.monotonic()
            elif time.monotonic() - changed > quiet:
                report(metrics, folder.take() or early)
                following = epochs.get()
                break
            elif not early and not folder.is_open_in(pid):
                early = folder.take()
        metrics = following
