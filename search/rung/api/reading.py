"""The verbs that only read: from the record if it is here, else from MLflow, else from the head."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rung.cluster.jobs import Jobs
from rung.errors import InputError, RungError
from rung.results.search import Search
from rung.results.types import Status, TrialResult
from rung.store.home import Home, UnknownSearch
from rung.store.record import SearchState
from rung.tracking.remote import Tracker
from rung.tracking.store import chosen_uri, is_shared, tracking_uri

logger = logging.getLogger(__name__)


def open_search(search: str | Search, *, address: str | None = None) -> Search:
    """The search with this id, or the latest of this name."""
    found = _locate(search, address)
    if isinstance(found, Search):
        return found
    try:
        return _tracker().fetch(found)
    except RungError:
        if (jobs := Jobs.at(address)) is None:
            raise
        return jobs.copy(found.id)


def status(search: str | Search, *, address: str | None = None) -> Status:
    found = _locate(search, address)
    return found.status() if isinstance(found, Search) else found


def trials(search: str | Search, *, address: str | None = None) -> list[TrialResult]:
    """The leaderboard, the best first."""
    return open_search(search, address=address).trials()


def best(search: str | Search, *, address: str | None = None) -> TrialResult:
    """The winner. Raises SearchFailed if there is none."""
    return open_search(search, address=address).best()


def searches(*, address: str | None = None) -> list[Status]:
    """Every search here, on the tracking server and on the cluster, the newest first."""
    home, jobs = Home.current(), Jobs.at(address)
    heard: list[Status] = []
    if is_shared(chosen_uri()):
        with _doing_without(may=jobs is not None):
            heard = _tracker().statuses()
    if jobs:
        with _doing_without(may=bool(heard)):
            heard = jobs.with_liveness(heard)
    found = {status.id: status for status in heard}
    found |= {header.id: Search(home.folder(header.id)).status() for header in home.headers()}
    return sorted(found.values(), key=lambda status: -status.created)


def logs(
    search: str | Search,
    *,
    trial: int | None = None,
    follow: bool = False,
    address: str | None = None,
) -> Iterator[str]:
    """The search's progress lines, or what one trial printed; with `follow`, until it ends."""
    found = identify(search, address)
    if isinstance(found, Search):
        name = "search" if trial is None else found.trial(trial).number
        yield from _tail(found, found.folder.log(name), follow)
    elif jobs := Jobs.at(address):
        yield from jobs.logs(found, trial, follow)
    elif trial is not None and not follow:
        copy = open_search(found)
        sent = copy.mirror_state.get(copy.trial(trial).number)
        yield _tracker().trial_log(sent.run_id) if sent else ""
    else:
        raise elsewhere(found)


def write_report(
    search: str | Search, output: str | Path | None = None, *, address: str | None = None
) -> Path:
    """Writes the one-file HTML report, and attaches it to the search's MLflow run."""
    from rung.report.page import render

    opened = open_search(search, address=address)
    if opened.as_of is None:
        home = Home.of(opened.folder)
        made_from = [h for h in reversed(home.headers()) if opened.id in h.sources]
        derived = [Search(home.folder(header.id)) for header in made_from]
    else:
        derived = _tracker().derived(opened.id)
    page, file = render(opened, derived), Path(output or f"{opened.id}.html")
    file.write_text(page, encoding="utf-8")
    if run_id := opened.status().run_id:
        try:
            Tracker(tracking_uri(opened.folder)).attach(run_id, page, "report.html")
        except RungError as error:
            raise RungError(f"wrote {file}, but could not attach it: {error}") from None
    return file.resolve()


def identify(search: str | Search, address: str | None) -> Search | str:
    """The record if it is here, and otherwise the search's id."""
    if isinstance(search, Search):
        return search if search.as_of is None else search.id
    jobs, submitted = Jobs.at(address), None
    with _doing_without(may=_here(search) is not None):
        submitted = jobs.locate(search) if jobs else None
    if found := _here(submitted.id if submitted else search):
        return found
    return submitted.id if submitted else status(search, address=address).id


def elsewhere(search_id: str) -> InputError:
    return InputError(
        f"{search_id} is kept on another machine; give its cluster as --address http://HOST:8265"
    )


def _locate(search: str | Search, address: str | None) -> Search | Status:
    """The record if it is here; else what MLflow and the Jobs API say; else the head's copy."""
    if isinstance(search, Search) and search.as_of is None:
        return search
    reference = search.id if isinstance(search, Search) else search
    jobs, submitted = None, None
    with _doing_without(may=is_shared(chosen_uri()) or _here(reference) is not None):
        if reachable := Jobs.at(address):
            submitted, jobs = reachable.locate(reference), reachable
    reference = submitted.id if submitted else reference
    if jobs is None and not is_shared(chosen_uri()):
        return Search(Home.current().find(reference))
    if found := _here(reference):
        return found
    if jobs is None:
        return _tracker().locate(reference)
    try:
        heard = _tracker().locate(reference)
    except RungError as error:
        if isinstance(error, UnknownSearch) and not submitted:
            raise
        return jobs.copy(reference)
    if submitted:
        return jobs.with_liveness([heard])[0]
    if heard.state is SearchState.RUNNING:  # A head that restarts forgets its jobs.
        with suppress(InputError):
            return jobs.copy(heard.id)
    return heard


def _here(reference: str) -> Search | None:
    with suppress(UnknownSearch):
        return Search(Home.current().find(reference))
    return None


@contextmanager
def _doing_without(*, may: bool) -> Iterator[None]:
    """One source that is out of reach is only a warning, if there `may` be another."""
    try:
        yield
    except RungError as error:
        if not may:
            raise
        logger.warning("rung: going on, although %s", error)


def _tracker() -> Tracker:
    if (uri := chosen_uri()) is None:
        raise InputError("set MLFLOW_TRACKING_URI to the cluster's MLflow, where its results are")
    return Tracker(uri)


def _tail(search: Search, file: Path, follow: bool) -> Iterator[str]:
    position = 0
    while True:
        is_last = not (follow and search.folder.is_held())
        if file.exists():
            with file.open(encoding="utf-8", newline="") as log:
                log.seek(position)
                if text := log.read():
                    yield text
                position = log.tell()
        if is_last:
            return
        time.sleep(0.2)
