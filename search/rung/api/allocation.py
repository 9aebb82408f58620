"""`slurm`: a search on the nodes of an allocation, over as many allocations as it takes."""

import math
import threading
import time
from contextlib import suppress
from pathlib import Path

from rung.api.checking import vetted_program
from rung.api.request import Overrides, read_request
from rung.api.resuming import resume
from rung.api.starting import run
from rung.cluster.slurm import allocated_cluster, end_time
from rung.errors import SearchStopped
from rung.results.search import Search
from rung.store.folder import SearchFolder
from rung.store.home import Home
from rung.store.record import SearchState

MARGIN_SECONDS = 120
"""How long before the time limit the search stops, but at most a quarter of the allocation."""


def slurm(
    spec: str | Path,
    overrides: Overrides = None,
    *,
    host: str | None = None,
    progress: bool = True,
) -> Search:
    """Inside a Slurm allocation, starts a cluster on its nodes and runs the search there.

    Shortly before the time limit it raises SearchStopped. The same call in another allocation
    carries on, or returns the search if that has finished and its files are no newer.
    """
    left, request = end_time() - time.time(), read_request(spec, overrides)
    deadline = time.monotonic() + left - min(MARGIN_SECONDS, left / 4)
    program = vetted_program(request, None)
    edited = max(
        f.stat().st_mtime
        for f in [Path(str(request.file)), *program.entry_files(Path(str(program.root)))]
    )
    given = request.recorded_overrides()
    home, has_ended = Home.current(), threading.Event()

    def latest() -> SearchFolder | None:
        own = (
            h for h in home.headers() if (h.spec_file, h.overrides) == (str(request.file), given)
        )
        return next((home.folder(header.id) for header in own), None)

    def stop_in_time() -> None:
        while not has_ended.wait(max(1, deadline - time.monotonic())):
            with suppress(OSError):
                if folder := latest():
                    folder.stop_request.touch()

    earlier = Search(folder) if (folder := latest()) else None
    if earlier and earlier.state() is SearchState.FINISHED:
        if edited < earlier.record.header().created:
            return resume(earlier, address="local", progress=progress)
        earlier = None
    if math.isfinite(left):
        threading.Thread(target=stop_in_time, daemon=True).start()
    try:
        with allocated_cluster(host) as address:
            if earlier:
                return resume(earlier, address=address, progress=progress)
            return run(spec, overrides, address=address, progress=progress)
    except SearchStopped:
        raise SearchStopped("stopped; the same command in another allocation carries on") from None
    finally:
        has_ended.set()
