"""`steer`: changes to a search while it runs."""

import json
import time
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import TypeAdapter

from rung.api.reading import elsewhere, identify
from rung.api.request import Overrides, anchored
from rung.cluster.jobs import Jobs
from rung.errors import InputError
from rung.results.search import Search
from rung.results.types import Status
from rung.store.files import write_atomically
from rung.store.record import SearchState


def steer(
    search: str | Search,
    overrides: Overrides = None,
    *,
    add: Sequence[Mapping[str, Any]] = (),
    stop_trials: Sequence[int] = (),
    address: str | None = None,
) -> Status:
    """Changes `trials`, `concurrency` or `priority`, adds configs to try next, or stops trials.

    Returns once the search has recorded it. If any part is refused, none is carried out.
    """
    request: dict[str, Any] = {"overrides": anchored(overrides), "add": list(map(anchored, add))}
    request |= {"stop_trials": list(stop_trials)}
    if not any(request.values()):
        raise InputError("give a change such as trials=100, a config to add, or a trial to stop")
    if isinstance(found := identify(search, address), str):
        if (jobs := Jobs.at(address)) is None:
            raise elsewhere(found)
        return TypeAdapter(Status).validate_python(jobs.call("steer", {"search": found, **request}))
    found.folder.requests.mkdir(exist_ok=True)
    file = found.folder.requests / f"{time.time_ns()}-{uuid.uuid4().hex}.json"
    write_atomically(file, json.dumps(request))
    try:
        while not (answer := file.with_suffix(".answer")).exists():
            if found.state() is not SearchState.RUNNING and not answer.exists():
                raise InputError(f"{found.id} is not running; `rung resume {found.id}` carries on")
            time.sleep(0.05)
    finally:
        file.unlink(missing_ok=True)
    refusal = answer.read_text()
    answer.unlink()
    if refusal:
        raise InputError(refusal)
    return Search(found.folder).status()
