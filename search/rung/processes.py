"""Finding, signalling and waiting for processes, any of which may end at any moment."""

import ctypes
import os
import signal
import sys
import time
from collections.abc import Iterable
from contextlib import suppress

import psutil

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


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


def send(processes: Iterable[psutil.Process], number: int) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def wait_for(processes: Iterable[psutil.Process], seconds: float) -> None:
    """Returns when all have ended, reaped or not, or when the time is up."""
    left, deadline = list(processes), time.monotonic() + seconds
    while (left := [p for p in left if is_alive(p)]) and time.monotonic() < deadline:
        time.sleep(0.05)


def adopt_orphans() -> None:
    """Makes this process the parent of any descendant whose own parent exits."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def die_with_parent() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)


def has_children() -> bool:
    """Far quicker than listing them."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True
