"""The client's side of Ray's Jobs API. Each job is one verb, run on the head by `job.py`."""

import json
import os
import secrets
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from rung import errors
from rung.errors import InputError, RungError
from rung.results.types import Status
from rung.store.folder import SearchFolder
from rung.store.home import Home
from rung.store.program import Program, keep_code
from rung.store.record import SearchState
from rung.store.secrets import resolve_env
from rung.tracking.store import chosen_uri

MAX_UPLOAD_BYTES = 400_000_000
REQUEST, PAYLOAD = "request.json", "payload.tar"
RESULT = "rung-result "
"""Starts the line on which a job gives its verb's result or error."""
UNDER_WAY = "Running "
_PASSED_ON = ("MLFLOW_TRACKING_USERNAME", "MLFLOW_TRACKING_PASSWORD", "MLFLOW_TRACKING_TOKEN")


class Jobs:
    def __init__(self, address: str) -> None:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        from unittest.mock import patch

        from ray.job_submission import JobSubmissionClient

        self._address = address
        with self._explaining(), patch.dict(os.environ, RAY_API_SERVER_ADDRESS=address):
            self._client = JobSubmissionClient(address)

    @classmethod
    def at(cls, address: str | None) -> Self | None:
        """The Jobs API that `address` or RAY_ADDRESS names; None if they name none."""
        address = address or os.environ.get("RAY_ADDRESS") or ""
        return cls(address) if address.startswith(("http://", "https://")) else None

    def start(
        self,
        verb: str,
        arguments: Any,
        search_id: str = "",
        name: str = "",
        payload: Path | None = None,
    ) -> str:
        """Starts a job, which is the given search's if it will drive one.

        The request travels as a file: a job's command and variables are shown to all who list it.
        """
        env = {key: os.environ[key] for key in _PASSED_ON if key in os.environ}
        env |= {"MLFLOW_TRACKING_URI": uri} if (uri := chosen_uri()) else {}
        request = {"verb": verb, "arguments": arguments, "search": search_id, "env": env}
        job_id = f"rung-{search_id or verb}-{secrets.token_hex(3)}"
        with tempfile.TemporaryDirectory() as folder, self._explaining():
            Path(folder, REQUEST).write_text(json.dumps({**request, "job": job_id}))
            if payload:
                with tarfile.open(Path(folder, PAYLOAD), "w") as archive:
                    archive.add(payload, ".", filter=lambda item: None if item.issym() else item)
            self._quiet_uploads()
            return self._client.submit_job(
                entrypoint="python -P -m rung.service.job",
                submission_id=job_id,
                runtime_env={"working_dir": folder},
                metadata={"rung.search": search_id, "rung.name": name} if search_id else {},
            )

    def call(self, verb: str, arguments: Any, show: bool = False) -> Any:
        """Runs a verb on the head, and returns its result or raises its error."""
        job_id = self.start(verb, arguments)
        return self._result(job_id, show, lambda: self._client.stop_job(job_id))

    def wait(self, search_id: str, show: bool, on_interrupt: Callable[[], object]) -> None:
        self._result(self._latest()[search_id].submission_id, show, on_interrupt)

    def resume(self, status: Status, overrides: dict[str, Any], retry_failed: bool) -> None:
        """Returns once the head has accepted it."""
        if (job := self._latest().get(status.id)) and not job.status.is_terminal():
            raise InputError(f"{status.id} is already running, held by job {job.submission_id}")
        filled = resolve_env({k: v for k, v in overrides.items() if k.startswith("env.")})
        arguments = {"overrides": overrides | filled, "retry_failed": retry_failed}
        with tempfile.TemporaryDirectory() as scratch:
            code = _fixed_code(status.id, Path(scratch)) if retry_failed else None
            job_id = self.start("resume", arguments, status.id, status.name, code)
        if not any(line.startswith(UNDER_WAY) for line in self._lines(job_id, follow=True)):
            self._result(job_id, False, lambda: None)

    def stop(self, status: Status) -> None:
        """Asks the search to stop, since Ray's own stop allows too little time to close runs."""
        job = self._latest().get(status.id)
        for line in self._lines(job.submission_id, follow=True) if job else ():
            if line.startswith(UNDER_WAY):
                break
        self.call("stop", {"search": status.id})
        if job:
            self._wait_until_ended(job.submission_id)

    def logs(self, search_id: str, follow: bool) -> Iterator[str]:
        if (job := self._latest().get(search_id)) is None:
            raise InputError(f"the cluster at {self._address} has no job for {search_id}")
        return (
            line for line in self._lines(job.submission_id, follow) if not line.startswith(RESULT)
        )

    def locate(self, reference: str) -> Status | None:
        """What the Jobs API alone knows of the search with this id, or the latest of this name."""
        known = sorted(self.with_liveness([]), key=lambda status: -status.created)
        return next((status for status in known if reference in (status.id, status.name)), None)

    def with_liveness(self, statuses: list[Status], *, only_these: bool = False) -> list[Status]:
        """Corrects what MLflow last heard by whether each job lives, and adds unheard-of ones."""
        jobs = self._latest()
        found = {status.id: status for status in statuses}
        for search_id, job in jobs.items():
            is_live = not job.status.is_terminal()
            if status := found.get(search_id):
                if is_live and not status.mirror_behind:
                    found[search_id] = replace(status, state=SearchState.RUNNING)
                elif status.state is SearchState.RUNNING and not is_live:
                    note = f"its job has ended; `rung resume {search_id}` carries on"
                    found[search_id] = replace(status, state=SearchState.DIED, message=note)
            elif not only_these:
                found[search_id] = _unheard_of(search_id, job)
        return list(found.values())

    def forget(self, search_id: str) -> None:
        with self._explaining():
            for job in self._client.list_jobs():
                if (job.metadata or {}).get(
                    "rung.search"
                ) == search_id and job.status.is_terminal():
                    self._client.delete_job(job.submission_id)

    def _latest(self) -> dict[str, Any]:
        """Each search's live job or, if it has none, its latest."""
        with self._explaining():
            jobs = [
                job for job in self._client.list_jobs() if "rung.search" in (job.metadata or {})
            ]
        jobs.sort(key=lambda job: (not job.status.is_terminal(), job.start_time or 0))
        return {job.metadata["rung.search"]: job for job in jobs}

    def _lines(self, job_id: str, follow: bool) -> Iterator[str]:
        shown = 0
        while True:
            with self._explaining():
                is_last = not follow or self._client.get_job_status(job_id).is_terminal()
                lines = self._client.get_job_logs(job_id).splitlines(keepends=True)
            lines = [
                line for line in lines if (is_last or line.endswith("\n")) and not _is_rays(line)
            ]
            yield from lines[shown:]
            shown = max(shown, len(lines))
            if is_last:
                return
            time.sleep(0.5)

    def _wait_until_ended(self, job_id: str) -> None:
        with self._explaining():
            while not self._client.get_job_status(job_id).is_terminal():
                time.sleep(0.3)

    def _result(self, job_id: str, show: bool, on_interrupt: Callable[[], object]) -> Any:
        answer = None
        try:
            for line in self._lines(job_id, follow=True):
                if line.startswith(RESULT):
                    answer = json.loads(line.removeprefix(RESULT))
                elif show:
                    print(line, end="", file=sys.stderr)
        except KeyboardInterrupt:
            on_interrupt()
            raise
        if answer is None:
            raise RungError(f"job {job_id} failed: {self._client.get_job_info(job_id).message}")
        if "error" in answer:
            raise getattr(errors, answer["error"])(answer["message"])
        return answer["value"]

    @staticmethod
    def _quiet_uploads() -> None:
        import logging

        for name in ("ray", "ray.dashboard.modules.dashboard_sdk"):
            logging.getLogger(name).setLevel(logging.ERROR)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        from ray.exceptions import RayError

        try:
            yield
        except (OSError, RuntimeError, RayError) as error:
            raise RungError(f"the Ray cluster at {self._address} failed: {error}") from None


def _is_rays(line: str) -> bool:
    return "job_manager.py" in line or line.startswith("Running entrypoint for job")


def _unheard_of(search_id: str, job: Any) -> Status:
    state, message = SearchState.RUNNING, "its job is starting, or MLflow is out of reach"
    if job.status.is_terminal():
        state, message = SearchState.FAILED, f"its job ended unheard; see `rung logs {search_id}`"
    name, created = job.metadata["rung.name"], (job.start_time or 0) / 1000
    return Status(
        search_id, name, "search", state, message, created, "", None, {}, 0, 0, 0, None, 0, None
    )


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
