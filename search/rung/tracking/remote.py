"""Finds, reads and deletes searches through MLflow alone."""

import os
import re
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import TypeAdapter, ValidationError

from rung.errors import RungError, did_you_mean
from rung.results.search import Search
from rung.results.types import Status
from rung.store.home import Home, UnknownSearch
from rung.store.record import SearchState
from rung.store.secrets import Redactor
from rung.tracking import names, snapshots
from rung.tracking.artifacts import Artifacts, is_in_other_home
from rung.tracking.client import pages
from rung.tracking.store import QUIET, ready

if TYPE_CHECKING:
    from mlflow.entities import Run

_EXPERIMENTS_PER_QUERY = 100
"""Databricks takes no more."""
_IMPATIENT = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1", "MLFLOW_HTTP_REQUEST_TIMEOUT": "30"}


class Tracker:
    def __init__(self, uri: str, home: Home | None = None) -> None:
        for name, value in (QUIET | _IMPATIENT).items():
            os.environ.setdefault(name, value)
        from mlflow import MlflowClient

        self._home = home or Home.current()
        self._uri = ready(uri, self._home)
        with self._explaining():
            self._client = MlflowClient(uri, uri)

    def statuses(self, condition: str = "tags.`rung.kind` LIKE '%'") -> list[Status]:
        """The newest first. A search that was sent anew, or copied, has several parent runs."""
        found, reader = [], TypeAdapter(Status)
        with self._explaining():
            for run in self._runs(condition):
                with suppress(KeyError, ValidationError):  # Not published yet, or edited.
                    found.append(reader.validate_json(run.data.tags[snapshots.STATUS_TAG]))
        freshest = {status.id: status for status in sorted(found, key=lambda s: s.as_of or 0)}
        return sorted(freshest.values(), key=lambda status: -status.created)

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
            return snapshots.unpack(
                Path(file).read_bytes(), status.as_of, SearchState(status.state)
            )

    def derived(self, search_id: str) -> list[Search]:
        """What was made from a search, the oldest first."""
        found = self.statuses(f"tags.`rung.sources` LIKE '%{search_id}%'")
        return [self.fetch(status) for status in reversed(found)]

    def trial_log(self, run_id: str) -> str:
        with self._explaining(), tempfile.TemporaryDirectory() as folder:
            if "output.log" not in [file.path for file in self._client.list_artifacts(run_id)]:
                return ""
            file = Path(self._client.download_artifacts(run_id, "output.log", folder))
            return file.read_text(encoding="utf-8", errors="replace")

    def attach(self, run_id: str, text: str, name: str) -> None:
        with self._explaining():
            self._client.log_text(run_id, text, name)

    def registered_runs(self) -> set[str]:
        """The ids of the runs that a version in the model registry comes from."""
        with self._explaining():
            return {version.run_id for version in pages(self._client.search_model_versions)}

    def delete(self, search_id: str, copy: str | None) -> None:
        """Deletes a search's runs with their files, but leaves what the registry points to."""
        from mlflow.entities import ViewType

        client, registered = self._client, self.registered_runs()
        with self._explaining():
            runs = self._runs(f"tags.`{names.SEARCH_TAG}` = '{search_id}'", ViewType.ALL)
            for run in [run for run in runs if run.data.tags.get(names.COPY_TAG) == copy]:
                info, is_parent = run.info, names.TRIAL_TAG not in run.data.tags
                if info.run_id not in registered:
                    self._remove_files(info.artifact_uri)
                    made = pages(client.search_logged_models, [info.experiment_id])
                    for model in list(made) if is_parent else ():
                        if model.source_run_id == info.run_id:
                            self._remove_files(model.artifact_location)
                            client.delete_logged_model(model.model_id)
                if info.lifecycle_stage == "active":
                    client.delete_run(info.run_id)
                    view = names.view_tag(search_id)
                    if is_parent and view in client.get_experiment(info.experiment_id).tags:
                        client.delete_experiment_tag(info.experiment_id, view)

    def _remove_files(self, uri: str) -> None:
        if not is_in_other_home(uri, self._home):
            with suppress(ModuleNotFoundError):  # Without a bucket's library, none were sent.
                Artifacts(uri, self._uri, self._home).remove()

    def _runs(self, condition: str, view: int | None = None) -> Iterator["Run"]:
        from mlflow.entities import ViewType

        view = view or ViewType.ACTIVE_ONLY
        ids = [each.experiment_id for each in pages(self._client.search_experiments, view)]
        for start in range(0, len(ids), _EXPERIMENTS_PER_QUERY):
            some = ids[start : start + _EXPERIMENTS_PER_QUERY]
            yield from pages(self._client.search_runs, some, condition, view)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        from mlflow import MlflowException

        try:
            yield
        except (MlflowException, OSError, ImportError) as error:
            raise RungError(Redactor({})(f"MLflow at {self._uri} {_fault(error)}")) from None


def _fault(error: Exception) -> str:
    if getattr(error, "error_code", None) in ("UNAUTHENTICATED", "CUSTOMER_UNAUTHORIZED"):
        return "wants a password; set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD"
    if isinstance(error, ModuleNotFoundError):
        return f"needs the Python package {error.name}; install it"
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, ConnectionError | socket.gaierror) and cause.strerror:
            return f"cannot be reached ({cause.strerror})"
        cause = cause.__cause__ or cause.__context__
    return f"failed: {error}"
