"""`python -m rung.tracking FOLDER PATIENCE`, started by `rung.api.launch`.

It follows the record until the search ends or its parent dies, then closes every run. If MLflow is
out of reach by then, it keeps trying for PATIENCE seconds.
"""

import gc
import os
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
from rung.tracking.store import default_uri, prepare_database

PASS_SECONDS = 0.5


def follow(search: Search, uri: str, patience: float) -> bool:
    """Returns whether MLflow ended up complete."""
    gc.set_threshold(100_000)  # Collecting would be a fifth of the time that imports take.
    from rung.tracking.mirror import Mirror

    home, redact = Home.of(search.folder), Redactor(search.folder.private().env)
    mirror, give_up, is_orphaned = None, None, False
    while True:
        state = SearchState(search.record.header().state)
        if state is SearchState.RUNNING and is_orphaned:
            state = SearchState.DIED
        try:
            if mirror is None:
                mirror = Mirror(search, prepare_database(home) if uri == default_uri(home) else uri)
            mirror.sync(state)
            search.mirror_state.set_trouble(None)
            if state is not SearchState.RUNNING:
                return True
        except Exception as error:
            mirror = None
            with suppress(OSError, sqlite3.Error):  # The disk may be what is wrong.
                if (reason := redact(str(error))[:300]) != search.mirror_state.trouble():
                    search.mirror_state.set_trouble(reason)
                    print(redact(traceback.format_exc()), file=sys.stderr)
            if state is not SearchState.RUNNING:
                give_up = give_up or time.monotonic() + patience
                if time.monotonic() >= give_up:
                    return False
            time.sleep(1)
        is_orphaned = bool(select.select([sys.stdin], [], [], PASS_SECONDS)[0])


if __name__ == "__main__":
    folder = SearchFolder(Path(sys.argv[1]))
    with FileLock(folder.path / "mirror.lock"):  # That of a killed run may still be closing up.
        is_complete = follow(Search(folder), os.environ["MLFLOW_TRACKING_URI"], float(sys.argv[2]))
    os._exit(0 if is_complete else 1)
