"""Sees a submitted search to its end on the head, where nobody is there to type `rung resume`."""

import os
import time
from collections.abc import Callable
from contextlib import suppress

from rung.api.launch import start_mirror
from rung.api.resuming import resume
from rung.errors import InputError, RungError, SearchFailed, SearchStopped
from rung.results.search import Search
from rung.spec.model import Spec
from rung.store.backup import backing_up
from rung.store.record import SearchState

FRUITLESS_RESTARTS = 3
"""A driver that dies this often in a row, without recording an epoch, is left dead."""
MIRROR_SECONDS = 86400


def require_room(spec: Spec) -> None:
    """Refuses a trial that no node holds, as the driver would a few seconds later."""
    from rung.backends.tune import private_ray, resources
    from rung.backends.tune.sizing import choose_slot

    private_ray.look_at(os.environ["RAY_ADDRESS"])
    choose_slot(spec.resources, resources.nodes(), 1)


def keep(search: Search, first: Callable[[], Search] | None) -> Search:
    """Runs `first`, resumes the search whenever its driver dies, and waits for MLflow."""
    with search.folder.hold():
        search.folder.auto_resume.touch()
    is_refused = False
    try:
        return _persist(search, first)
    except InputError:
        is_refused = True  # A client is waiting to hear why.
        raise
    finally:
        with suppress(InputError), search.folder.hold(), backing_up(search.folder):
            if not is_refused:
                _complete_mirror(search)
            search.folder.auto_resume.unlink(missing_ok=True)
            search.folder.ticket.unlink(missing_ok=True)


def _persist(search: Search, first: Callable[[], Search] | None) -> Search:
    fruitless = 0
    while True:
        before = search.status().epochs
        try:
            return first() if first else _carry_on(search)
        except SearchFailed:
            fruitless = 0 if search.status().epochs > before else fruitless + 1
            if search.state() is not SearchState.DIED or fruitless >= FRUITLESS_RESTARTS:
                raise
        print("Its driver died; starting another.", flush=True)
        first = None


def _carry_on(search: Search) -> Search:
    if search.state() is SearchState.DIED or search.folder.ticket.exists():
        _await_room(search)
    elif search.state() is not SearchState.FINISHED:  # Only MLflow was still to be told.
        raise RungError(f"{search.id} {search.state()}; `rung resume {search.id}` carries on")
    return resume(search.id)


def _await_room(search: Search) -> None:
    """After a restart, the workers may be slower to come back than the head."""
    said = None
    with search.folder.hold():
        while not search.folder.stop_request.exists():
            try:
                return require_room(Search(search.folder).spec)
            except InputError as error:
                if said != (message := f"waiting for a node to join ({error})"):
                    search.record.update(state=SearchState.RUNNING, message=message)
                    print(said := message, flush=True)
            time.sleep(1)
        search.record.update(state=SearchState.STOPPED, message=None, ended=time.time())
    raise SearchStopped(f"stopped; `rung resume {search.id}` carries on")


def _complete_mirror(search: Search) -> None:
    """The caller holds the lock."""
    deadline = time.monotonic() + MIRROR_SECONDS
    if search.status().mirror_behind:
        print("Waiting for MLflow, to send it the rest.", flush=True)
    while search.status().mirror_behind and time.monotonic() < deadline:
        mirror = start_mirror(search.folder)
        mirror.communicate()
        if mirror.returncode == 0:
            return
        time.sleep(1)
