"""Remembering processes so that a later command ends those, and no others."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from rung.processes import is_alive

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


@dataclass(frozen=True)
class StartedProcesses:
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
