"""Finds, reads and deletes searches through MLflow alone."""

import atexit
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import TypeAdapter

from rung.errors import RungError, did_you_mean
from rung.results.search import Search
from rung.results.types import Status
from rung.store.files import remove
from rung.store.home import UnknownSearch
from rung.store.ledger import Sent
from rung.store.secrets import Redactor
from rung.tracking import snapshots
from rung.tracking.store import QUIET

_SEARCHES_AT_MOST = 1000


class Tracker:
    def __init__(self, uri: str) -> None:
        for name, value in (QUIET | {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2"}).items():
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
        statuses = self.statuses()
        for status in statuses:
            if status.id == reference or (status.name == reference and status.kind == "search"):
                return status
        remedy = did_you_mean(reference, dict.fromkeys(status.name for status in statuses))
        raise UnknownSearch(f"no search `{reference}` in MLflow; {remedy}")

    def fetch(self, status: Status) -> Search:
        folder = Path(tempfile.mkdtemp(prefix="rung-copy-"))
        atexit.register(remove, folder)
        with self._explaining():
            file = self._client.download_artifacts(str(status.run_id), snapshots.FILE, str(folder))
        return snapshots.unpack(Path(file).read_bytes(), folder, status)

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
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        from rung.tracking.runs import is_refusal

        with self._explaining():
            for sent in runs:
                try:
                    if not (sent.model_uri or "").startswith("models:"):
                        get_artifact_repository(sent.artifact_uri, self._uri).delete_artifacts()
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
            raise RungError(Redactor({})(f"MLflow at {self._uri} failed: {error}")) from None
