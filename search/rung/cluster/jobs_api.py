"""Ray's Jobs API over plain HTTP. Its SDK takes a second to import, and waits without limit."""

import json
import os
import secrets
import urllib.request
from collections.abc import Iterable
from dataclasses import dataclass
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError, URLError

from rung.cluster.credentials import ray_token
from rung.errors import InputError, RungError
from rung.store.secrets import Redactor

ANSWER_SECONDS = 20
SLOW_SECONDS = 300
"""For an upload, and for starting a job on a head that has only just come up."""


class ClusterTrouble(RungError):
    """The Jobs API did not answer, or refused."""


@dataclass(frozen=True)
class Job:
    id: str
    is_live: bool
    exit_code: int | None
    started: float
    message: str
    metadata: dict[str, str]


class JobsApi:
    def __init__(self, address: str) -> None:
        self.address = address.rstrip("/")
        token = ray_token()
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        try:  # As for `ray job`: what a proxy in front of the head wants.
            self._headers |= json.loads(os.environ.get("RAY_JOB_HEADERS") or "{}")
        except (TypeError, ValueError):
            raise InputError("RAY_JOB_HEADERS is not a JSON object of headers") from None

    def required_token(self) -> str | None:
        """The token that this client and the head share. None if the head asks for none."""
        is_required = self._ask("GET", "authentication_mode")["authentication_mode"] == "token"
        return ray_token() if is_required else None

    def submit(
        self,
        job_id: str,
        command: str,
        archives: Iterable[bytes],
        variables: dict[str, str],
        metadata: dict[str, str],
    ) -> None:
        """Runs a command on the head, in the first zip archive and with the rest on its path."""
        packages = []
        for archive in archives:
            name = f"_ray_pkg_{secrets.token_hex(8)}.zip"
            self._ask("PUT", f"packages/gcs/{name}", archive, SLOW_SECONDS)
            packages.append(f"gcs://{name}")
        patience = {"RAY_JOB_STOP_WAIT_TIME_S": "60"}  # `ray job stop` must let runs be closed.
        job = {
            "entrypoint": command,
            "submission_id": job_id,
            "runtime_env": {
                "working_dir": packages[0],
                "env_vars": patience | variables,
                **({"py_modules": packages[1:]} if packages[1:] else {}),  # Ray fails on [].
            },
            "metadata": metadata,
        }
        self._ask("POST", "jobs/", json.dumps(job).encode(), SLOW_SECONDS)

    def jobs(self) -> list[Job]:
        """The oldest first."""
        found = [_job(job) for job in self._ask("GET", "jobs/") if job.get("submission_id")]
        return sorted(found, key=lambda job: job.started)

    def job(self, job_id: str) -> Job:
        return _job(self._ask("GET", f"jobs/{job_id}"))

    def log(self, job_id: str) -> str:
        return str(self._ask("GET", f"jobs/{job_id}/logs")["logs"])

    def stop(self, job_id: str) -> None:
        self._ask("POST", f"jobs/{job_id}/stop")

    def delete(self, job_id: str) -> None:
        self._ask("DELETE", f"jobs/{job_id}")

    def _ask(
        self, method: str, path: str, body: bytes | None = None, seconds: float = ANSWER_SECONDS
    ) -> Any:
        headers = {"Content-Type": "application/json", **self._headers}
        try:
            request = urllib.request.Request(
                f"{self.address}/api/{path}", body, headers, method=method
            )
            with urllib.request.urlopen(request, timeout=seconds) as response:
                return json.loads(response.read() or "null")
        except HTTPError as error:
            with error:
                fault = _refusal(error.code, error.read().decode(errors="replace"))
        except (OSError, HTTPException) as error:
            fault = f"does not answer ({error.reason if isinstance(error, URLError) else error})"
        except ValueError:
            fault = "is not Ray's Jobs API, which is on port 8265 unless it was moved"
        raise ClusterTrouble(Redactor({})(f"the cluster at {self.address} {fault}"))


def _refusal(code: int, text: str) -> str:
    if code in (401, 403):
        return "wants its Ray token: copy the head's to ~/.ray/auth_token, or export RAY_AUTH_TOKEN"
    last_line = text.strip().rpartition("\n")[2]
    return f"answered {code}: {last_line[-300:]}"


def _job(fields: dict[str, Any]) -> Job:
    return Job(
        id=fields["submission_id"],
        is_live=fields["status"] in ("PENDING", "RUNNING"),
        exit_code=0 if fields["status"] == "SUCCEEDED" else fields.get("driver_exit_code"),
        started=(fields.get("start_time") or 0) / 1000,
        message=fields.get("message") or "",
        metadata=fields.get("metadata") or {},
    )
