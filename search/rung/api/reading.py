"""The verbs that only read: from the record if it is here, else from MLflow, else from the head."""

import logging
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from rung.cluster.jobs import Jobs
from rung.errors import InputError, RungError
from rung.results import comparison
from rung.results.comparison import Comparison
from rung.results.search import Search
from rung.results.types import Status, TrialResult
from rung.store.home import UNREADABLE, Home, UnknownSearch, Unreadable, disk_use
from rung.store.record import SearchState
from rung.tracking.relocation import relocate_store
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
    home, jobs = _home(), Jobs.at(address)
    heard: list[Status] = []
    if is_shared(chosen_uri()):
        with _doing_without(may=jobs is not None):
            heard = _tracker().statuses()
    if jobs:
        with _doing_without(may=bool(heard)):
            heard = jobs.with_liveness(heard)
    found = {status.id: status for status in heard}
    found |= {status.id: status for status in _statuses_here(home)}
    return sorted(found.values(), key=lambda status: -status.created)


def compare(
    searches: Sequence[str | Search],
    output: str | Path | None = None,
    *,
    address: str | None = None,
) -> Comparison:
    """Sets searches side by side. With `output`, also writes that as a one-file HTML report."""
    given = [searches] if isinstance(searches, str) else searches
    opened = list({s.id: s for s in (open_search(s, address=address) for s in given)}.values())
    if len(opened) < 2:
        raise InputError("compare needs two different searches; `rung list` shows their ids")
    if output:
        from rung.report.comparison import write_comparison

        write_comparison(opened, Path(output))
    return comparison.compare(opened)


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
    is_here = opened.as_of is None
    derived = opened.derived() if is_here else _tracker().derived(opened.id)
    page, file = render(opened, derived), Path(output or f"{opened.id}.html")
    file.write_text(page, encoding="utf-8")
    try:
        uri = tracking_uri(opened.folder) if is_here else chosen_uri()
        if uri and (run_id := opened.status().run_id):
            Tracker(uri, Home.of(opened.folder) if is_here else None).attach(
                run_id, page, "report.html"
            )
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
        return Search(_home().find(reference))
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


def _statuses_here(home: Home) -> Iterator[Status]:
    headers, unreadable = home.scan()
    for header in headers:
        try:
            search = Search(home.folder(header.id))
            yield replace(search.status(), bytes=search.size())
        except UNREADABLE as error:
            unreadable.append(Unreadable(header.id, str(error), header.created))
    for each in unreadable:
        bare = Status.bare(each.id, each.stem, "unreadable", each.reason, each.created)
        yield replace(bare, bytes=disk_use(home.folder(each.id).path))


def _home() -> Home:
    """If the project was moved, any command that reads it also leads MLflow to its files."""
    home = Home.current()
    with suppress(sqlite3.Error):
        relocate_store(home.database, home)
    return home


def _here(reference: str) -> Search | None:
    with suppress(UnknownSearch):
        return Search(_home().find(reference))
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
        is_last = not (follow and search.folder.is_active())
        if file.exists():
            with file.open(encoding="utf-8", errors="replace", newline="") as log:
                log.seek(position)
                if text := log.read():
                    yield text
                position = log.tell()
        if is_last:
            return
        time.sleep(0.2)
