"""What a job tells of the search that it drives, where MLflow is silent or behind."""

from dataclasses import replace

from rung.cluster.jobs_api import Job
from rung.errors import InputError, SearchFailed, SearchQueued, SearchStopped
from rung.results.types import Status
from rung.store.record import SearchState

SEARCH, _NAME, _CREATED = "rung.search", "rung.name", "rung.created"
_BY_EXIT: dict[int | None, SearchState] = {
    0: SearchState.FINISHED,
    SearchFailed.exit_code: SearchState.FAILED,
    InputError.exit_code: SearchState.FAILED,
    SearchQueued.exit_code: SearchState.RUNNING,
    SearchStopped.exit_code: SearchState.STOPPED,
}


def search_labels(search_id: str, name: str, created: float) -> dict[str, str]:
    """The metadata of a job that drives this search."""
    return {SEARCH: search_id, _NAME: name, _CREATED: str(created)}


def corrected(heard: Status, job: Job) -> Status:
    """What MLflow last heard of a search, given whether its job lives."""
    if job.is_live and _is_outdated(heard, job):
        return replace(heard, state=SearchState.RUNNING, message=None)
    if heard.state is SearchState.RUNNING and not (job.is_live or _is_queued(job)):
        note = f"its job has ended; `rung resume {heard.id}` carries on"
        return replace(heard, state=SearchState.DIED, message=note)
    return heard


def _is_queued(job: Job) -> bool:
    return job.exit_code == SearchQueued.exit_code


def _is_outdated(status: Status, live: Job) -> bool:
    """Whether MLflow tells of an ending that this job has put, or is about to put, behind it."""
    is_from_before = (status.as_of or 0) < live.started
    has_ended = status.state is not SearchState.RUNNING
    return status.state is SearchState.DIED or (has_ended and is_from_before)


def status_of(job: Job) -> Status:
    search_id, name = job.metadata[SEARCH], job.metadata[_NAME]
    state = SearchState.RUNNING if job.is_live else _BY_EXIT.get(job.exit_code, SearchState.DIED)
    message = "known only by its job, since MLflow has not told of it"
    message = "waiting in the queue" if _is_queued(job) else message
    created = float(job.metadata.get(_CREATED, job.started))
    return Status.bare(search_id, name, state, message, created)
