"""`stop`, `delete` and `restore`."""

import logging
import time
from contextlib import closing, suppress

from pydantic import TypeAdapter

from rung.api.launch import start_mirror
from rung.api.queue import enqueue_restored
from rung.api.reading import elsewhere, identify
from rung.cluster.jobs import Jobs
from rung.cluster.jobs_api import ClusterTrouble
from rung.errors import RungError
from rung.results.search import Search
from rung.results.types import Status
from rung.store import backup
from rung.store.files import remove
from rung.store.folder import Private, SearchFolder
from rung.store.home import UNREADABLE, Home, UnknownSearch, Unreadable
from rung.store.mirror_state import MirrorState
from rung.store.record import SearchState
from rung.tracking.artifacts import Artifacts, home_of
from rung.tracking.remote import Tracker
from rung.tracking.store import DamagedStore, tracking_uri
from rung.tracking.uris import database_file

STOP_SECONDS = 120
MIRROR_SECONDS = 20
"""How long `stop` waits on a tracking server that is out of reach. The mirror may wait longer."""

logger = logging.getLogger(__name__)


def stop(search: str | Search, *, address: str | None = None) -> Status:
    """Ends a search so that it can be resumed, and returns once its MLflow runs are closed."""
    found = identify(search, address)
    if isinstance(found, str):
        answer = _cluster(found, address).call("stop", {"search": found})
        return TypeAdapter(Status).validate_python(answer)
    began = time.monotonic()
    if found.folder.ticket.exists():  # Even with the head down, it must not start later.
        found.folder.stop_request.touch()
    while found.folder.is_active():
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
    found = _unreadable(search) or identify(search, address)
    if isinstance(found, str):
        _cluster(search_id := found, address).call("delete", {"search": found})
    else:
        folder = found.folder if isinstance(found, Search) else found
        _delete_here(folder)
        search_id = folder.path.name
    Home.current().submitted(search_id).unlink(missing_ok=True)
    if jobs := Jobs.at(address):
        with suppress(ClusterTrouble):
            jobs.forget(search_id)
    return search_id


def restore() -> list[str]:
    """Fetches the searches that are in RUNG_STORAGE and not here, and returns their ids."""
    restored = backup.restore(home := Home.current())
    for folder in map(home.folder, restored):
        if folder.auto_resume.exists():
            enqueue_restored(folder)
    return restored


def _unreadable(search: str | Search) -> SearchFolder | None:
    """By name, only if no readable search has that name: which is the later would be a guess."""
    home = Home.current()
    with suppress(UnknownSearch):
        found = home.locate(search) if isinstance(search, str) else None
        if isinstance(found, Unreadable) and all(h.spec["name"] != search for h in home.headers()):
            return home.folder(found.id)
    return None


def _delete_here(folder: SearchFolder) -> None:
    """Its runs are found by their tag, so that this needs neither the record nor `mirror.db`."""
    home = Home.of(folder)
    with folder.hold(), closing(MirrorState(folder.mirror_state)) as state:
        try:
            folder.private()
        except UNREADABLE:
            folder.keep_private(Private())
        uri = tracking_uri(folder)
        database, runs = database_file(uri), list(state.all().values())
        try:
            if database is None or database.exists():
                Tracker(uri, home).delete(folder.path.name, state.note("copy"))
                runs = []
        except RungError as error:
            if runs and not isinstance(error, DamagedStore):
                raise
            logger.warning("rung: any MLflow runs of it stay, as %s", error)
        for sent in runs:  # Without a store, nothing else would ever remove its files.
            if home_of(sent.artifact_uri) == home and not sent.model_uri:
                Artifacts(sent.artifact_uri, uri, home).remove()
        backup.discard(folder)
        folder.record.unlink(missing_ok=True)
        remove(folder.path)


def _cluster(search_id: str, address: str | None) -> Jobs:
    if (jobs := Jobs.at(address)) is None:
        raise elsewhere(search_id)
    return jobs
