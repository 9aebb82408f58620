"""`clean`: frees the disk of checkpoints that nothing needs."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace

from pydantic import TypeAdapter, ValidationError

from rung.api.launch import start_mirror
from rung.cluster.jobs import Jobs
from rung.errors import InputError
from rung.results.cleaning import TrialKey, needed_by_models, spare_trials
from rung.results.search import Search, readable_searches
from rung.results.types import Cleaned, Cleaning
from rung.spec.model import Duration
from rung.store.backup import back_up
from rung.store.files import remove, size_of
from rung.store.home import Home
from rung.store.record import SearchState
from rung.tracking.remote import Tracker
from rung.tracking.store import tracking_uri


def clean(
    searches: str | Search | Sequence[str | Search] = (),
    *,
    keep: int | None = None,
    older_than: str | float | None = None,
    dry_run: bool = False,
    address: str | None = None,
) -> Cleaning:
    """Removes checkpoints of finished searches, here and in MLflow. Scores and curves stay.

    It keeps those of each search's `keep` best configs (by default 1), of the Pareto front and of
    the trials behind a registered model. `older_than`, such as "30d", spares newer searches.
    """
    given = [searches] if isinstance(searches, str | Search) else list(searches)
    references = [each.id if isinstance(each, Search) else each for each in given]
    if not (references or dry_run or keep is not None or older_than is not None):
        raise InputError("name the searches to clean, or give --keep or --older-than, or --dry-run")
    if keep is not None and keep < 1:
        raise InputError(f"keep: {keep} would remove the winner's checkpoint; give 1 or more")
    ended_before = time.time() - _seconds(older_than)
    if jobs := Jobs.at(address):
        options = {"keep": keep, "older_than": older_than, "dry_run": dry_run}
        answer = jobs.call("clean", {"searches": references, **options})
        return TypeAdapter(Cleaning).validate_python(answer)
    home = Home.current()
    everything = readable_searches(home)
    named = [
        s if isinstance(s, Search) and not s.as_of else Search(home.find(r))
        for s, r in zip(given, references, strict=True)
    ]
    chosen = list({search.id: search for search in named or everything}.values())
    reasons = {search.id: _why_spared(search, ended_before) for search in chosen}
    needed: set[TrialKey] = set()
    if any(not reasons[s.id] and spare_trials(s, keep or 1, needed) for s in chosen):
        everything = [*everything, *named]
        mirrored = [search for search in everything if search.mirror_state.all()]
        stores = {tracking_uri(search.folder) for search in mirrored}
        registered = {run for uri in stores for run in Tracker(uri).registered_runs()}
        needed = needed_by_models(everything, registered)
    done = [
        Cleaned(search.id, [], 0, reason)
        if (reason := reasons[search.id])
        else _clean(search, keep or 1, needed, dry_run)
        for search in chosen
    ]
    return Cleaning(done, sum(each.bytes for each in done), dry_run)


def _seconds(age: str | float | None) -> float:
    try:
        return 0 if age is None else TypeAdapter(Duration).validate_python(age)
    except ValidationError:
        raise InputError(f"older-than: {age!r} is not a duration, such as 12h or 30d") from None


def _why_spared(search: Search, ended_before: float) -> str | None:
    header, state = search.record.header(), search.state()
    if state is SearchState.RUNNING or search.folder.is_held():
        return "it is running"
    if state is not SearchState.FINISHED:
        return f"it {state}, and can be resumed"
    return "it is newer" if (header.ended or header.created) > ended_before else None


def _clean(search: Search, keep: int, needed: set[TrialKey], dry_run: bool) -> Cleaned:
    folder = search.folder
    with nullcontext() if dry_run else folder.hold():
        trials = spare_trials(search, keep, needed)
        size = sum(size_of(folder.checkpoints(trial.number)) for trial in trials)
        if trials and not dry_run:
            search.record.save(replace(t, kept_epoch=None, resume_epoch=None) for t in trials)
            for trial in trials:
                remove(folder.checkpoints(trial.number))
            start_mirror(folder).communicate()
            back_up(folder)
    note = None
    if trials and not dry_run and search.status().mirror_behind:
        note = f"MLflow still has its copies; `rung resume {search.id}` removes them"
    return Cleaned(search.id, [trial.number for trial in trials], size, note)
