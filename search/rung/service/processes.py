"""Remembering processes so that a later command ends those, and no others."""

import json
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


@dataclass(frozen=True)
class Roster:
    """A file that names one node's processes, its supervisor first."""

    path: Path

    def write(self, pids: Iterable[int]) -> None:
        processes = [[pid, _start_time(psutil.Process(pid))] for pid in pids]
        draft = self.path.with_suffix(".new")
        draft.write_text(json.dumps({"boot": _boot(), "processes": processes}))
        draft.replace(self.path)

    def living(self) -> list[psutil.Process]:
        """Those that still run. A process that merely has the same id is not among them."""
        found = []
        for pid, started in self._entries():
            with suppress(psutil.NoSuchProcess):
                process = psutil.Process(pid)
                if abs(_start_time(process) - started) < 0.005 and is_alive(process):
                    found.append(process)
        return found

    def discard(self) -> None:
        """Removes the file, unless it is from another machine that shares the folder."""
        if self._entries():
            self.path.unlink(missing_ok=True)

    def _entries(self) -> list[tuple[int, float]]:
        try:
            content = json.loads(self.path.read_bytes())
        except (FileNotFoundError, ValueError):
            return []
        return content["processes"] if content["boot"] == _boot() else []


def _boot() -> str:
    return _BOOT_ID.read_text() if _BOOT_ID.exists() else str(psutil.boot_time())


def _start_time(process: psutil.Process) -> float:
    """Counted from boot, so that setting the clock does not change it."""
    return process.create_time() - psutil.boot_time()


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def with_descendants(processes: Iterable[psutil.Process]) -> set[psutil.Process]:
    found = set()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            found |= {process, *process.children(recursive=True)}
    return {process for process in found if is_alive(process) and process.pid != os.getpid()}


def running_module(processes: Iterable[psutil.Process], module: str) -> list[psutil.Process]:
    """Those that were started as `python -m module`."""
    found = []
    for process in processes:
        with suppress(psutil.Error):
            if module in process.cmdline()[:5]:
                found.append(process)
    return found


def send(processes: Iterable[psutil.Process], signal: int) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(signal)


def wait_for(processes: Iterable[psutil.Process], seconds: float) -> None:
    """Returns when all have ended, reaped or not, or when the time is up."""
    left, deadline = list(processes), time.monotonic() + seconds
    while (left := [p for p in left if is_alive(p)]) and time.monotonic() < deadline:
        time.sleep(0.05)
