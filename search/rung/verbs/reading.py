"""The verbs that only read: from the record if it is on this machine, and else from MLflow."""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rung.errors import InputError, RungError
from rung.results.search import Search
from rung.results.types import Status, TrialResult
from rung.service.jobs import Jobs
from rung.store.home import Home, UnknownSearch
from rung.tracking.remote import Tracker
from rung.tracking.store import chosen_uri, is_shared, tracking_uri


def open_search(search: str | Search, *, address: str | None = None) -> Search:
    """The search with this id, or the latest of this name."""
    found = _locate(search, address)
    if isinstance(found, Search):
        return found
    if found.run_id is None:
        raise RungError(f"{found.id} has no results yet: {found.message}")
    return _tracker().fetch(found)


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
    found = {s.id: s for s in _tracker().statuses()} if is_shared(chosen_uri()) else {}
    if jobs:
        found |= {s.id: s for s in jobs.with_liveness(list(found.values()))}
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
    found = _locate(search, address)
    if isinstance(found, Search):
        name = "search" if trial is None else found.entry(trial).number
        yield from _tail(found, found.folder.log(name), follow)
    elif trial is not None:
        copy = open_search(found.id, address=address)
        sent = copy.ledger.get(copy.entry(trial).number)
        yield _tracker().trial_log(sent.run_id) if sent else ""
    elif jobs := Jobs.at(address):
        yield from jobs.logs(found.id, follow)
    else:
        raise InputError(f"{found.id} ran elsewhere; give --address http://HOST:8265 for its log")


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


def _locate(search: str | Search, address: str | None) -> Search | Status:
    """The record if it is here; otherwise what MLflow and the cluster say."""
    if isinstance(search, Search):
        if search.as_of is None:
            return search
        search = search.id
    jobs = Jobs.at(address)
    submitted = jobs.locate(search) if jobs else None
    reference = submitted.id if submitted else search
    try:
        return Search(Home.current().find(reference))
    except UnknownSearch:
        if not (submitted or is_shared(chosen_uri())):
            raise
    if jobs and submitted:
        with suppress(UnknownSearch):
            return jobs.with_liveness([_tracker().locate(reference)], only_these=True)[0]
        return submitted
    return _tracker().locate(reference)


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
