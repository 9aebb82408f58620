"""Ends a forked process as an interpreter would, without the second that unloading torch takes."""

import atexit
import gc
import io
import signal
import sys
import threading
from contextlib import suppress

import psutil

from rung.processes import has_children, send, wait_for, with_descendants

PATIENCE_SECONDS = 10
_SHARED_HELPERS = ("resource_tracker", "forkserver", "compile_worker", "torch_shm_manager")


def run_exit_handlers(patience: float = PATIENCE_SECONDS) -> None:
    """Waits for threads, calls what `atexit` holds, and flushes the files that were left open."""

    def give_up(*_: object) -> None:
        raise TimeoutError("the trial's threads or exit handlers did not finish")

    signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, patience, 1)
    with suppress(TimeoutError):
        threading._shutdown()  # type: ignore[attr-defined]
    with suppress(TimeoutError):
        atexit._run_exitfuncs()
    signal.setitimer(signal.ITIMER_REAL, 0)
    flush_files()


def flush_files() -> None:
    files = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
    for file in (
        *(found for found in gc.get_objects() if type(found) in files),
        sys.stdout,
        sys.stderr,
    ):
        with suppress(Exception):
            file.flush()


def end_children(*, spare_helpers: bool) -> bool:
    """Kills what a leg left running, and says whether there was anything."""
    left = with_descendants([psutil.Process()]) if has_children() else set()
    for child in list(left) if spare_helpers else ():
        with suppress(psutil.Error):
            if any(helper in " ".join(child.cmdline()) for helper in _SHARED_HELPERS):
                left.discard(child)
    send(left, signal.SIGKILL)
    wait_for(left, 5)
    return bool(left)
