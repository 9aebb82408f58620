"""Finds, reads and deletes searches through MLflow alone."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import TypeAdapter

from rung.errors import RungError, did_you_mean
from rung.results.search import Search
from rung.results.types import Status
from rung.store.home import UnknownSearch
from rung.store.mirror_state import Sent
from rung.store.secrets import Redactor
from rung.tracking import snapshots
from rung.tracking.private_mlflow import artifact_repository
from rung.tracking.store import QUIET

_SEARCHES_AT_MOST = 1000
_IMPATIENT = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1", "MLFLOW_HTTP_REQUEST_TIMEOUT": "30"}


class Tracker:
    def __init__(self, uri: str) -> None:
        for name, value in (QUIET | _IMPATIENT).items():
            os.environ.setdefault(name, value)
        from mlflow import MlflowClient

        self._uri = uri
        with self._explaining():
            self._client = MlflowClient(uri, uri)

    def statuses(self, condition: str = "tags.`rung.kind` LIKE '%'") -> list[Status]:
        """The newest first."""
        with self._explaining():
            experiments = [e.experiment_id for e in self._client.search_experiments()]
            runs = self._client.search_runs(experiments, condition, max_results=_SEARCHES_AT_MOST)
        summaries = (run.data.tags.get(snapshots.STATUS_TAG) for run in runs)
        return [TypeAdapter(Status).validate_json(summary) for summary in summaries if summary]

    def locate(self, reference: str) -> Status:
        """The search with this id, or else the latest one of this name."""
        if re.fullmatch(r"[\w .-]+", reference):  # Quoting others is not portable between stores.
            by_name = f"tags.`rung.name` = '{reference}' and tags.`rung.kind` = 'search'"
            for condition in (f"attributes.run_name = '{reference}'", by_name):
                if found := self.statuses(condition):
                    return found[0]
        statuses = self.statuses()
        for status in statuses:
            if status.id == reference or (status.name == reference and status.kind == "search"):
                return status
        remedy = did_you_mean(reference, dict.fromkeys(status.name for status in statuses))
        raise UnknownSearch(f"no search `{reference}` in MLflow; {remedy}")

    def fetch(self, status: Status) -> Search:
        with self._explaining(), tempfile.TemporaryDirectory() as folder:
            file = self._client.download_artifacts(str(status.run_id), snapshots.FILE, folder)
            return snapshots.unpack(Path(file).read_bytes(), status.as_of, status.state)

    def derived(self, search_id: str) -> list[Search]:
        """What was made from a search, the oldest first."""
        found = self.statuses(f"tags.`rung.sources` LIKE '%{search_id}%'")
        return [self.fetch(status) for status in reversed(found)]

    def trial_log(self, run_id: str) -> str:
        with self._explaining(), tempfile.TemporaryDirectory() as folder:
            if "output.log" not in [file.path for file in self._client.list_artifacts(run_id)]:
                return ""
            return Path(self._client.download_artifacts(run_id, "output.log", folder)).read_text()

    def attach(self, run_id: str, text: str, name: str) -> None:
        with self._explaining():
            self._client.log_text(run_id, text, name)

    def delete(self, runs: list[Sent]) -> None:
        """Deletes runs with their files, but leaves a model that the registry may point to."""
        from rung.tracking.runs import is_refusal

        with self._explaining():
            for sent in runs:
                try:
                    if not (sent.model_uri or "").startswith("models:"):
                        artifact_repository(sent.artifact_uri, self._uri).delete_artifacts()
                    self._client.delete_run(sent.run_id)
                except Exception as error:
                    if not is_refusal(error):
                        raise

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        from mlflow import MlflowException

        try:
            yield
        except (MlflowException, OSError) as error:
            raise RungError(Redactor({})(f"MLflow at {self._uri} {_fault(error)}")) from None


def _fault(error: Exception) -> str:
    if re.search(r"error code 401\b", str(error)):
        return "wants a password; set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD"
    if reason := re.search(r"\[Errno -?\d+\] ([\w ]+)", str(error)):
        return f"cannot be reached ({reason[1]})"
    return f"failed: {error}"
