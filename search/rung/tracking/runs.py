"""The MLflow calls that the mirror makes. Each may be repeated without changing the result."""

import hashlib
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from mlflow import MlflowClient, MlflowException
from mlflow.entities import Metric, Param, Run, RunTag, ViewType

from rung.errors import RungError
from rung.results.search import Search
from rung.store.home import Home
from rung.store.mirror_state import PARENT, UNKNOWN, Sent
from rung.store.secrets import Redactor
from rung.tracking import descriptions, names
from rung.tracking.artifacts import Artifacts, is_in_other_home
from rung.tracking.client import is_refusal, pages
from rung.tracking.names import ATTEMPT_TAG, COPY_TAG, SEARCH_TAG, TRIAL_TAG

VALUES = "values"
"""The name of a run's params, metrics and tags among its missing parts."""
_METRICS_PER_BATCH = 800
_PARAMS_PER_BATCH = 100
_KINDS: tuple[tuple[str, Any], ...] = (("metrics", Metric), ("params", Param), ("tags", RunTag))
_SPLITS_AT_MOST = 100
"""Bounds the requests spent on finding which values of a batch MLflow refuses."""
_SECONDS_TO_EDIT = 10
"""Nobody has edited a run that is younger, which saves a request for each quick trial."""


class RunDeleted(RungError):
    pass


class Runs:
    """The runs of one search."""

    def __init__(self, uri: str, search: Search) -> None:
        self.client = MlflowClient(uri, uri)
        self._uri, self._home, self._search_id = uri, Home.of(search.folder), search.id
        self._copy = search.mirror_state.note("copy")
        self._redact = Redactor(search.folder.private().env)
        self.experiment = self._find_experiment(search.name)
        self._created: dict[str, float] = {}
        self.is_worth_retrying = False
        """Whether a part went missing for a reason that may pass."""

    def _find_experiment(self, name: str) -> str:
        """The experiment of this name or, if that is deleted or unwritable, `name (2)` etc."""
        is_served = self._uri.startswith(("http", "databricks"))
        if self._uri.startswith("databricks") and not name.startswith("/"):
            name = f"/Shared/{name.replace('/', '-')}"  # There, an experiment's name is a path.
        title, count = name, 1
        while experiment := self.client.get_experiment_by_name(title):
            place = experiment.artifact_location
            is_writable = is_served or "mlflow-artifacts:" not in place
            is_ours = is_writable and not is_in_other_home(place, self._home)
            if experiment.lifecycle_stage == "active" and is_ours:
                return experiment.experiment_id
            title = f"{name} ({(count := count + 1)})"
        folder = self._home.artifacts / hashlib.sha256(title.encode()).hexdigest()[:12]
        return self.client.create_experiment(
            title, None if is_served else folder.as_uri(), names.TRAINING_EXPERIMENT
        )

    def existing(self) -> list[Run]:
        """The search's runs that MLflow has, deleted ones too."""
        query = f"tags.`{SEARCH_TAG}` = '{self._search_id}'"
        runs = pages(self.client.search_runs, [self.experiment], query, ViewType.ALL)
        return [run for run in runs if run.data.tags.get(COPY_TAG) == self._copy]

    def create(self, name: str, started: float, tags: Mapping[str, str], attempt: int = 0) -> Sent:
        tags = {**tags, SEARCH_TAG: self._search_id}
        tags |= {ATTEMPT_TAG: str(attempt)} if attempt else {}
        tags |= {COPY_TAG: self._copy} if self._copy else {}
        tags = {key: names.value(text) for key, text in tags.items()}
        name = names.value(name[:200])
        info = self.client.create_run(self.experiment, int(started * 1000), tags, name).info
        self._created[info.run_id] = time.monotonic()
        return Sent(info.run_id, info.artifact_uri, attempt)

    def description(self, sent: Sent, text: str) -> dict[str, str]:
        """The tag to set, or none if someone has written their own description."""
        if time.monotonic() - self._created.get(sent.run_id, -math.inf) > _SECONDS_TO_EDIT:
            current = self.client.get_run(sent.run_id).data.tags.get(names.DESCRIPTION_TAG)
            if current and not descriptions.is_signed(current):
                return {}
        return {names.DESCRIPTION_TAG: descriptions.signed(text)}

    def require_active(self, sent: Sent) -> None:
        """Raises RunDeleted, or whatever keeps MLflow from answering."""
        if self.client.get_run(sent.run_id).info.lifecycle_stage != "active":
            raise RunDeleted("it was deleted in MLflow")

    @contextmanager
    def part(self, sent: Sent, name: str) -> Iterator[None]:
        """A part of a run that may fail without holding up the rest. Its failure is noted."""
        try:
            yield
        except RunDeleted:
            raise
        except Exception as error:
            self.require_active(sent)
            self.note_missing(sent, name, error)
        else:
            sent.missing.pop(name, None)

    def note_missing(self, sent: Sent, name: str, error: Exception, detail: str = "") -> None:
        reason = " ".join(str(error).split())
        if isinstance(error, ModuleNotFoundError):  # MLflow imports a bucket's library when needed.
            reason = f"the artifact store needs the Python package {error.name}; install it"
        sent.missing[name] = self._redact(f"{detail}{reason}")[:300]
        is_lasting = isinstance(error, RunDeleted | ImportError | FileNotFoundError)
        self.is_worth_retrying |= not (is_lasting or is_refusal(error))

    def log(
        self,
        sent: Sent,
        metrics: Sequence[Metric] = (),
        params: Mapping[str, str] | None = None,
        tags: Mapping[str, str] | None = None,
    ) -> None:
        """Values that MLflow refuses are noted as missing, and all the others arrive."""
        all_params = [Param(*item) for item in (params or {}).items()]
        all_tags = [RunTag(key, names.value(text)) for key, text in (tags or {}).items()]
        batches: list[list[Any]] = []
        refused: list[str] = []
        splits = 0
        while metrics or all_params or all_tags:
            batches.append(
                [*metrics[:_METRICS_PER_BATCH], *all_params[:_PARAMS_PER_BATCH], *all_tags]
            )
            metrics, all_params = metrics[_METRICS_PER_BATCH:], all_params[_PARAMS_PER_BATCH:]
            all_tags = []
        while batches:
            batch = batches.pop(0)
            parts = {name: [v for v in batch if isinstance(v, kind)] for name, kind in _KINDS}
            try:
                self.client.log_batch(sent.run_id, **parts, synchronous=True)
            except MlflowException as error:
                if not is_refusal(error):
                    raise
                if not (splits or refused):
                    self.require_active(sent)
                if len(batch) > 1 and (splits := splits + 1) <= _SPLITS_AT_MOST:
                    batches[:0] = batch[: len(batch) // 2], batch[len(batch) // 2 :]
                    continue
                refused += [value.key for value in batch]
                keys = ", ".join(dict.fromkeys(refused))[:100]
                self.note_missing(sent, VALUES, error, f"{keys}: ")

    def set_status(self, sent: Sent, status: str, ended: float | None) -> None:
        if status == "RUNNING":
            self.client.update_run(sent.run_id, status)
        else:
            self.client.set_terminated(sent.run_id, status, int(ended * 1000) if ended else None)
        sent.status = status

    def artifacts(self, uri: str) -> Artifacts:
        return Artifacts(uri, self._uri, self._home)

    def attach(self, sent: Sent, name: str, content: bytes) -> None:
        with self.part(sent, name):
            self.artifacts(sent.artifact_uri).attach({name: content})


def adopted(run: Run) -> tuple[int, Sent]:
    """A run that a crash kept out of the mirror's state, with its trial. It may lack anything."""
    tags, score = run.data.tags, run.data.metrics.get(names.SCORE, math.nan)
    sent = Sent(run.info.run_id, run.info.artifact_uri, int(tags.get(ATTEMPT_TAG, 0)))
    sent.status, sent.checkpoint = "unknown", UNKNOWN
    sent.score = None if math.isnan(score) else score
    sent.has_error = names.ERROR_TAG in tags
    return int(tags.get(TRIAL_TAG, PARENT)), sent


def point(name: str, value: float, time: float, step: int, model_id: str | None = None) -> Metric:
    """MLflow stores a point sent twice with one time only once, so the time is the record's."""
    return Metric(names.key(name), value, int(time * 1000), step, model_id=model_id)
