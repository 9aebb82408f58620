"""`python -m rung.tracking FOLDER PATIENCE [RENDER]`, started by `rung.api.launch`.

It follows the record until the search ends or its parent dies, then closes every run. If MLflow is
out of reach by then, it keeps trying for PATIENCE seconds. RENDER names the function that gives
the search's report, as `module:function`.
"""

import gc
import os
import pkgutil
import select
import sqlite3
import sys
import time
import traceback
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from rung.results.search import Search
from rung.store.folder import SearchFolder
from rung.store.home import Home
from rung.store.record import SearchState
from rung.store.secrets import Redactor
from rung.tracking.private_mlflow import wait_when_rate_limited
from rung.tracking.store import ready

PASS_SECONDS = 0.5
DRIVER_SECONDS = 3
LONGEST_WAIT = 8
"""After each failure in a row, the wait doubles up to this many seconds."""


def follow(search: Search, uri: str, patience: float, renderer: str | None = None) -> bool:
    """Returns False if it gave up on something that may work later."""
    gc.set_threshold(100_000)  # Collecting would be a fifth of the time that imports take.
    from rung.tracking.mirror import Mirror

    wait_when_rate_limited()
    render = (lambda *searches: pkgutil.resolve_name(renderer)(*searches)) if renderer else None
    home, redact = Home.of(search.folder), Redactor(search.folder.private().env)
    mirror, give_up, is_orphaned, wait = None, None, False, PASS_SECONDS
    while True:
        state = SearchState(search.record.header().state)
        if state is SearchState.RUNNING and is_orphaned:
            state = SearchState.DIED
        is_live, is_done = state is SearchState.RUNNING, False
        try:
            mirror = mirror or Mirror(search, ready(uri, home), render)
            is_done = mirror.sync(state) or is_live
            search.mirror_state.set_trouble(None)
        except Exception as error:
            mirror = None
            with suppress(OSError, sqlite3.Error):  # The disk may be what is wrong.
                if (reason := redact(str(error))[:300]) != search.mirror_state.trouble():
                    search.mirror_state.set_trouble(reason)
                    print(redact(traceback.format_exc()), file=sys.stderr)
        wait = PASS_SECONDS if is_done else min(2 * wait, LONGEST_WAIT)
        if is_live:
            if is_orphaned := bool(select.select([sys.stdin], [], [], wait)[0]):
                _await_driver(search)
            continue
        if give_up is None:
            give_up, wait = time.monotonic() + patience, PASS_SECONDS
        if is_done or time.monotonic() >= give_up:
            return is_done
        time.sleep(max(min(wait, give_up - time.monotonic()), 0))


def _await_driver(search: Search) -> None:
    """It dies with the same parent, but may record one more epoch first."""
    deadline = time.monotonic() + DRIVER_SECONDS
    while search.folder.is_held() and time.monotonic() < deadline:
        if search.record.header().state != SearchState.RUNNING:
            return
        time.sleep(0.05)


if __name__ == "__main__":
    folder, patience = SearchFolder(Path(sys.argv[1])), float(sys.argv[2])
    with FileLock(folder.path / "mirror.lock"):  # That of a killed run may still be closing up.
        is_done = follow(Search(folder), os.environ["MLFLOW_TRACKING_URI"], patience, *sys.argv[3:])
    os._exit(0 if is_done else 1)
