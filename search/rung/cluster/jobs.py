"""Searches as jobs on a cluster. Each job is one verb, run on the head by `job.py`."""

import base64
import json
import os
import secrets
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, Self

from rung.cluster import package
from rung.cluster.job_status import SEARCH, corrected, search_labels, status_of
from rung.cluster.jobs_api import ClusterTrouble, Job, JobsApi
from rung.errors import InputError, RungError, SearchFailed, SearchQueued, SearchStopped
from rung.network import cluster_address
from rung.results.search import Search
from rung.results.types import Status
from rung.store.folder import SearchFolder
from rung.store.home import Home
from rung.store.program import Program, keep_code
from rung.store.record import SearchState
from rung.store.secrets import resolve_env
from rung.tracking import snapshots
from rung.tracking.store import chosen_uri

MAX_UPLOAD_BYTES = 400_000_000
"""Of data. The head holds a submission in its memory for some minutes."""
REQUEST, PAYLOAD = package.REQUEST, package.PAYLOAD
RESULT = "rung-result "
"""Starts the line on which a job gives its verb's result or error."""
UNDER_WAY = "Running "
"""Starts the line, ending in a search's id, that a job prints once it has taken that on."""
QUEUED = "Queued "
"""Likewise, if the search has to wait its turn. That job then ends, and a later one runs it."""
ENDING = "rung-ending\n"
"""After this line a job tells how its search ended, which a client that waited says for itself."""
ERRORS = {
    kind.__name__: kind
    for kind in (InputError, SearchFailed, SearchQueued, SearchStopped, RungError)
}
HEAD_ADDRESS = "RUNG_HEAD_ADDRESS"
"""Set by `up`. Ray tells a job the address of any cluster that it finds on the machine."""
POLL_SECONDS = 0.1
CREDENTIALS = tuple(f"MLFLOW_TRACKING_{name}" for name in ("URI", "USERNAME", "PASSWORD", "TOKEN"))


class Jobs:
    def __init__(self, address: str) -> None:
        self._api = JobsApi(address)

    @classmethod
    def at(cls, address: str | None) -> Self | None:
        """The Jobs API that `address` or RAY_ADDRESS names; None if they name none."""
        address = cluster_address(address) or ""
        return cls(address) if address.startswith(("http://", "https://")) else None

    def start(
        self,
        verb: str,
        arguments: dict[str, Any],
        search_id: str,
        name: str,
        payload: Path | None = None,
        created: float | None = None,
    ) -> None:
        """Starts a search's job. Returns once the head has taken it on, or raises its refusal."""
        labels = search_labels(search_id, name, created or time.time())
        job_id = self._submit(verb, arguments, labels, payload)
        lines = self._lines(job_id, follow=True)
        if not any(line.startswith((UNDER_WAY, QUEUED)) for line in lines):
            for _ in self._outcome(job_id, [], discard=True):
                pass

    def call(self, verb: str, arguments: dict[str, Any], show: bool = False) -> Any:
        """Runs a verb on the head, and returns its result or raises its error."""
        job_id, search_id = self._submit(verb, arguments), None
        result: list[Any] = []
        try:
            for line in self._outcome(job_id, result, discard=True):
                if line.startswith(UNDER_WAY):
                    search_id = search_id or line.split()[-1]
                if show:
                    print(line, end="", file=sys.stderr)
        except KeyboardInterrupt:
            if search_id:
                self.call("stop", {"search": search_id})
            else:
                self._api.stop(job_id)
            raise
        return result[0]

    def wait(self, search_id: str, show: bool, on_interrupt: Callable[[], object]) -> None:
        """Returns when the search has finished, or raises the error that ended it."""
        try:
            for job_id in self._through_queue(self._latest()[search_id]):
                with suppress(SearchQueued):
                    for line in self._outcome(job_id, [], discard=False):
                        if show := show and line != ENDING:
                            print(line, end="", file=sys.stderr)
        except KeyboardInterrupt:
            on_interrupt()
            raise

    def resume(self, status: Status, overrides: dict[str, Any], retry_failed: bool) -> None:
        arguments = {"overrides": overrides, "retry_failed": retry_failed}
        with tempfile.TemporaryDirectory() as scratch:
            code = _fixed_code(status.id, Path(scratch)) if retry_failed else None
            self.start("resume", arguments, status.id, status.name, code, status.created)

    def revive(self, status: Status) -> str:
        """Has the head carry on with a search, as soon as there is a node for it. Gives the job."""
        return self._submit("revive", {}, search_labels(status.id, status.name, status.created))

    def serve_queue(self) -> None:
        self._submit("serve_queue", {})

    def is_live(self, job_id: str) -> bool:
        return self._api.job(job_id).is_live

    def logs(self, search_id: str, trial: int | None, follow: bool) -> Iterator[str]:
        """From the search's jobs or, for a trial or if Ray has none, from the head's disk."""
        if trial is None and (jobs := self._of(search_id)):
            latest = self._through_queue(jobs[-1]) if follow else [jobs[-1].id]
            for job_id in chain((job.id for job in jobs[:-1]), latest):
                lines = self._lines(job_id, follow)
                yield from (line for line in lines if not line.startswith((RESULT, ENDING)))
            return
        job_id = self._submit("logs", {"search": search_id, "trial": trial, "follow": follow})
        try:
            yield from self._outcome(job_id, [], discard=True)
        except (KeyboardInterrupt, GeneratorExit):
            self._api.stop(job_id)
            raise

    def copy(self, reference: str) -> Search:
        """The search as the head has it now. This takes seconds, so MLflow is asked first."""
        answer = self.call("copy", {"search": reference})
        state, record = SearchState(answer["state"]), base64.b64decode(answer["record"])
        return snapshots.unpack(record, time.time(), state)

    def locate(self, reference: str) -> Status | None:
        """What the Jobs API alone knows of the search with this id, or the latest of this name."""
        known = sorted(map(status_of, self._latest().values()), key=lambda s: -s.created)
        return next((status for status in known if reference in (status.id, status.name)), None)

    def with_liveness(self, statuses: list[Status]) -> list[Status]:
        """Corrects what MLflow last heard by whether each job lives, and adds unheard-of ones."""
        heard = {status.id: status for status in statuses}
        for search_id, job in self._latest().items():
            status = heard.get(search_id)
            heard[search_id] = corrected(status, job) if status else status_of(job)
        return list(heard.values())

    def forget(self, search_id: str) -> None:
        for job in self._of(search_id):
            for _ in self._lines(job.id, follow=True):  # It may still be on its way out.
                pass
            self._api.delete(job.id)

    def _submit(
        self,
        verb: str,
        arguments: dict[str, Any],
        labels: dict[str, str] | None = None,
        payload: Path | None = None,
    ) -> str:
        """The request travels as a file: all who list a job see its command and variables."""
        env = credentials() | ({"MLFLOW_TRACKING_URI": uri} if (uri := chosen_uri()) else {})
        if overrides := arguments.get("overrides"):
            filled = resolve_env({k: v for k, v in overrides.items() if k.startswith("env.")})
            arguments = {**arguments, "overrides": overrides | filled}
        search_id = labels[SEARCH] if labels else None
        request = {"verb": verb, "arguments": arguments, "search": search_id, "env": env}
        job_id = f"rung-{search_id or verb}-{secrets.token_hex(3)}"
        salt, token = secrets.token_hex(32), self._api.required_token()
        variables = {package.SALT: salt, package.USES_TOKEN: "1" if token else ""}
        archives = package.pack(request, payload, salt, token)
        command = "python -P -m rung.cluster.package rung.api.job"
        self._api.submit(job_id, command, archives, variables, labels or {})
        return job_id

    def _through_queue(self, job: Job) -> Iterator[str]:
        """Gives this job and, if it ends by queueing its search, the one that then runs that."""
        yield job.id
        search_id = job.metadata[SEARCH]
        if self._api.job(job.id).exit_code == SearchQueued.exit_code:
            while (latest := self._latest().get(search_id)) and latest.id == job.id:
                time.sleep(1)
            if latest is None:
                raise RungError(f"{search_id} was deleted, or the head has restarted")
            yield latest.id

    def _of(self, search_id: str) -> list[Job]:
        return [job for job in self._api.jobs() if job.metadata.get(SEARCH) == search_id]

    def _latest(self) -> dict[str, Job]:
        """Each search's live job or, if it has none, its latest."""
        jobs = sorted(self._api.jobs(), key=lambda job: job.is_live)
        return {job.metadata[SEARCH]: job for job in jobs if SEARCH in job.metadata}

    def _lines(self, job_id: str, follow: bool) -> Iterator[str]:
        shown, first = 0, time.monotonic()
        while True:
            began = time.monotonic()
            is_last = not (follow and self._api.job(job_id).is_live)
            lines = self._api.log(job_id).splitlines(keepends=True)
            lines = [x for x in lines if (is_last or x.endswith("\n")) and not _is_rays(x)]
            spent = time.monotonic() - began
            yield from lines[shown:]
            shown = max(shown, len(lines))
            if is_last:
                return
            time.sleep(max(POLL_SECONDS, 5 * spent, min((began - first) / 20, 0.5)))

    def _outcome(self, job_id: str, result: list[Any], *, discard: bool) -> Iterator[str]:
        """Gives the job's lines, then appends its verb's result to `result` or raises its error."""
        answer = None
        for line in self._lines(job_id, follow=True):
            if line.startswith(RESULT):
                answer = json.loads(line.removeprefix(RESULT))
            else:
                yield line
        if answer is None:
            raise RungError(f"job {job_id} failed on the head: {self._api.job(job_id).message}")
        if discard:
            with suppress(ClusterTrouble):
                self._api.delete(job_id)
        if "error" in answer:
            raise ERRORS[answer["error"]](answer["message"])
        result.append(answer["value"])


def credentials() -> dict[str, str]:
    return {name: os.environ[name] for name in CREDENTIALS if name in os.environ}


def _is_rays(line: str) -> bool:
    return "\tINFO job_manager.py:" in line or line.startswith("Running entrypoint for job")


def remember_code(search_id: str, program: Program) -> None:
    """Notes where a submitted search's code lies here, so that a fix can be sent after it."""
    home = Home.current()
    home.prepare()
    home.submitted(search_id).parent.mkdir(exist_ok=True)
    home.submitted(search_id).write_text(json.dumps(vars(program)))


def _fixed_code(search_id: str, scratch: Path) -> Path:
    note = Home.current().submitted(search_id)
    if not note.exists():
        raise InputError(f"to send fixed code, resume {search_id} from where it was submitted")
    keep_code(Program(**json.loads(note.read_bytes())), SearchFolder(scratch).code(0))
    return scratch
