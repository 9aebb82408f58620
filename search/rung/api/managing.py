"""`stop` and `delete`."""

import time
from contextlib import suppress

from pydantic import TypeAdapter

from rung.api.launch import start_mirror
from rung.api.reading import elsewhere, identify
from rung.cluster.jobs import Jobs
from rung.cluster.jobs_api import ClusterTrouble
from rung.errors import RungError
from rung.results.search import Search
from rung.results.types import Status
from rung.store.files import remove
from rung.store.home import Home
from rung.store.record import SearchState
from rung.tracking.remote import Tracker
from rung.tracking.store import tracking_uri

STOP_SECONDS = 120
MIRROR_SECONDS = 20
"""How long `stop` waits on a tracking server that is out of reach. The mirror may wait longer."""


def stop(search: str | Search, *, address: str | None = None) -> Status:
    """Ends a search so that it can be resumed, and returns once its MLflow runs are closed."""
    found = identify(search, address)
    if isinstance(found, str):
        answer = _cluster(found, address).call("stop", {"search": found})
        return TypeAdapter(Status).validate_python(answer)
    began = time.monotonic()
    while found.folder.is_held():
        found.folder.stop_request.touch()
        waited, has_ended = time.monotonic() - began, found.state() is not SearchState.RUNNING
        if has_ended and waited > (
            MIRROR_SECONDS if found.mirror_state.trouble() else STOP_SECONDS
        ):
            return found.status()
        if waited > STOP_SECONDS:
            raise RungError(f"{found.id} has not stopped after {STOP_SECONDS} s")
        time.sleep(0.1)
    if found.status().mirror_behind:  # It was killed outright, and left runs open.
        with found.folder.hold():
            start_mirror(found.folder).communicate()
    return found.status()


def delete(search: str | Search, *, address: str | None = None) -> str:
    """Removes a search that is not running: record, checkpoints and MLflow runs. Returns its id."""
    found = identify(search, address)
    if isinstance(found, str):
        _cluster(found, address).call("delete", {"search": found})
    else:
        _delete_here(found)
    search_id = found if isinstance(found, str) else found.id
    Home.current().submitted(search_id).unlink(missing_ok=True)
    if jobs := Jobs.at(address):
        with suppress(ClusterTrouble):
            jobs.forget(search_id)
    return search_id


def _delete_here(search: Search) -> None:
    folder = search.folder
    with folder.hold():
        if runs := list(search.mirror_state.all().values()):
            Tracker(tracking_uri(folder)).delete(runs)
        folder.record.unlink()
        remove(folder.path)


def _cluster(search_id: str, address: str | None) -> Jobs:
    if (jobs := Jobs.at(address)) is None:
        raise elsewhere(search_id)
    return jobs
