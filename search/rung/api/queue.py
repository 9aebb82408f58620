"""Submitted searches that could not get a worker wait on the head's disk, and hold no process.

One job serves the queue for as long as it is not empty. It starts each search when there is room.
"""

import itertools
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress

from filelock import FileLock, Timeout
from pydantic import BaseModel

from rung.backends.tune.sharing import Claim, shares
from rung.backends.tune.sizing import Slot, choose_slot
from rung.cluster.jobs import CREDENTIALS, Jobs, credentials
from rung.errors import InputError, RungError
from rung.results.search import Search
from rung.spec.model import Resources
from rung.store.backup import back_up
from rung.store.files import write_atomically
from rung.store.folder import SearchFolder, is_recent
from rung.store.home import UNREADABLE, Home
from rung.store.record import SearchState
from rung.tracking.store import QUIET, tracking_uri
from rung.worker.memory import LOW, share_in_use

SEARCH_BYTES = 500_000_000
"""What a running search holds on the head."""
STARTING_AT_ONCE = 4
WAITING = "waiting in the queue: earlier searches have the workers or the head's memory"
_IMPATIENT = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "10"}


class Ticket(BaseModel):
    id: str
    created: float
    priority: int
    resources: Resources
    env: dict[str, str] = {}
    """How its submitter reaches MLflow."""

    @classmethod
    def of(cls, folder: SearchFolder) -> "Ticket":
        search = Search(folder)
        with closing(search.record):
            spec, created = search.spec, search.record.header().created
        return cls(id=search.id, created=created, priority=spec.priority, resources=spec.resources)


def admitted(running: Sequence[Ticket], waiting: Sequence[Ticket], nodes: list[Slot]) -> list[str]:
    """The waiting searches that would get a trial's workers, in the order of their turns."""
    waiting = sorted(waiting, key=lambda ticket: (-ticket.priority, ticket.created))
    claims, ids = {}, {}
    for place, ticket in enumerate([*running, *waiting]):
        with suppress(InputError):  # No node holds it just now.
            slot, size = choose_slot(ticket.resources, nodes, 10**6), ticket.resources.workers
            claims[name := f"{place:09}"] = Claim(slot, size, size, ticket.priority)
            ids[name] = ticket.id if place >= len(running) else None
    return [found for name, got in shares(claims, nodes).items() if got and (found := ids[name])]


def may_start(folder: SearchFolder) -> bool:
    """Whether a new search can run at once. If not, it joins the queue."""
    home, ticket = Home.of(folder), Ticket.of(folder)
    with FileLock(home.own / "admission.lock"):
        if not (is_due := ticket.id in _due(home, [*_waiting(home), ticket])):
            ticket.env = credentials()
            Search(folder).record.update(message=WAITING)
            write_atomically(folder.ticket, ticket.model_dump_json(), mode=0o600)
        folder.auto_resume.touch()
    return is_due


def enqueue_restored(folder: SearchFolder) -> None:
    """So that a head takes up many in turn, and not all at once. Until then it reads as died."""
    write_atomically(folder.ticket, Ticket.of(folder).model_dump_json())
    os.utime(folder.ticket, (0, 0))


def ensure_served(home: Home) -> None:
    """Starts the queue's job, unless there is no queue or one has lately been asked for or seen."""
    beat = home.own / "queue.beat"
    if any(_folders(home, "ticket")) and not is_recent(beat, seconds=15):
        beat.touch()
        _own_jobs().serve_queue()


def serve(home: Home) -> None:
    os.environ.update(QUIET | _IMPATIENT)
    server = _Server(home)
    with suppress(Timeout):  # Another job serves it.
        while _waiting(home):
            with FileLock(home.own / "queue.lock", timeout=0):
                while waiting := _waiting(home):
                    server.take_turn(waiting)
                (home.own / "queue.beat").unlink(missing_ok=True)


class _Server:
    def __init__(self, home: Home) -> None:
        self._home, self._jobs = home, _own_jobs()
        self._own = credentials()
        self._starting: dict[str, str] = {}
        """The job of each search that is still in the queue."""
        self._announced: set[str] = set()

    def take_turn(self, waiting: list[Ticket]) -> None:
        (self._home.own / "queue.beat").touch()
        due = _due(self._home, waiting)[:STARTING_AT_ONCE]
        self._starting = {t.id: self._starting[t.id] for t in waiting if t.id in self._starting}
        for ticket in waiting:
            with suppress(OSError, RungError):  # It was deleted, or the Jobs API is busy.
                self._attend(ticket, is_due=ticket.id in due)
        if new := [t for t in waiting if t.id not in {*self._announced, *self._starting}]:
            self._announce(new[0])
        time.sleep(0.5)

    def _attend(self, ticket: Ticket, is_due: bool) -> None:
        folder = self._home.folder(ticket.id)
        os.utime(folder.ticket)
        if job := self._starting.get(ticket.id):
            if not self._jobs.is_live(job):  # It now reads as died, which `resume` takes up.
                folder.ticket.unlink()
        elif is_due or folder.stop_request.exists() or any(folder.requests.glob("*.json")):
            self._act_for(ticket)
            self._starting[ticket.id] = self._jobs.revive(Search(folder).status())

    def _announce(self, ticket: Ticket) -> None:
        """Tells MLflow and the object store, once. The search's own job makes up for a failure."""
        from rung.tracking.mirror import Mirror

        self._announced.add(ticket.id)
        self._act_for(ticket)
        folder = self._home.folder(ticket.id)
        with suppress(Exception), FileLock(folder.path / "mirror.lock", timeout=0):
            back_up(folder)
            if folder.is_queued():
                Mirror(Search(folder), tracking_uri(folder)).sync(SearchState.RUNNING)

    def _act_for(self, ticket: Ticket) -> None:
        for name in CREDENTIALS:
            os.environ.pop(name, None)
        os.environ.update(ticket.env or self._own)


def _due(home: Home, waiting: list[Ticket]) -> list[str]:
    from rung.backends.tune import resources

    running = []
    for folder in _folders(home, "kept"):
        if not folder.ticket.exists() and (folder.is_held() or is_recent(folder.auto_resume, 10)):
            with suppress(*UNREADABLE):
                running.append(Ticket.of(folder))
    due = admitted(running, waiting, resources.nodes())
    needs = itertools.count(SEARCH_BYTES, SEARCH_BYTES)
    fitting = list(itertools.takewhile(lambda _: share_in_use(next(needs)) < LOW, due))
    return fitting if running else fitting or due[:1]


def _waiting(home: Home) -> list[Ticket]:
    tickets = []
    for folder in _folders(home, "ticket"):
        with suppress(OSError, ValueError):
            tickets.append(Ticket.model_validate_json(folder.ticket.read_bytes()))
    return tickets


def _folders(home: Home, marker: str) -> Iterator[SearchFolder]:
    return (SearchFolder(file.parent) for file in home.own.glob(f"searches/*/{marker}"))


def _own_jobs() -> Jobs:
    from rung.backends.tune import private_ray

    private_ray.look_at(os.environ["RAY_ADDRESS"])
    return Jobs(private_ray.jobs_address())
