"""`stop` and `delete`."""

import time

from rung.errors import RungError
from rung.results.search import Search
from rung.results.types import Status
from rung.service.jobs import Jobs
from rung.store.files import remove
from rung.store.home import Home
from rung.store.record import SearchState
from rung.tracking.remote import Tracker
from rung.tracking.store import tracking_uri
from rung.verbs.launch import start_mirror
from rung.verbs.reading import status

STOP_SECONDS = 120


def stop(search: str | Search, *, address: str | None = None) -> Status:
    """Ends a search so that it can be resumed, and returns once its MLflow runs are closed."""
    found = status(search, address=address)
    if jobs := Jobs.at(address):
        jobs.stop(found)
        return status(found.id, address=address)
    folder = Home.current().find(found.id)
    deadline = time.monotonic() + STOP_SECONDS
    while folder.is_held():
        folder.stop_request.touch()
        if time.monotonic() > deadline:
            opened = Search(folder)
            if opened.state() is SearchState.RUNNING:
                raise RungError(f"{found.id} has not stopped after {STOP_SECONDS} s")
            return opened.status()
        time.sleep(0.1)
    opened = Search(folder)
    if opened.status().mirror_behind:  # It was killed outright, and left runs open.
        with folder.hold():
            start_mirror(folder).communicate()
    return opened.status()


def delete(search: str | Search, *, address: str | None = None) -> str:
    """Removes a search that is not running: record, checkpoints and MLflow runs. Returns its id."""
    found = status(search, address=address)
    if jobs := Jobs.at(address):
        jobs.call("delete", {"search": found.id})
        jobs.forget(found.id)
        return found.id
    home = Home.current()
    folder = home.find(found.id)
    with folder.hold():
        if runs := list(Search(folder).ledger.all().values()):
            Tracker(tracking_uri(folder)).delete(runs)
        folder.record.unlink()
        remove(folder.path)
    return found.id
