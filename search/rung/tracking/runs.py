"""The MLflow calls that the mirror makes. Each may be repeated without changing the result."""

import hashlib
from collections.abc import Mapping, Sequence

from mlflow import MlflowClient, MlflowException
from mlflow.entities import Metric, Param, RunTag, ViewType

from rung.store.files import Files
from rung.store.home import Home
from rung.store.mirror_state import PARENT, Sent
from rung.tracking import names
from rung.tracking.artifacts import Artifacts

SEARCH_TAG = "rung.search"
TRIAL_TAG = "rung.trial"
ATTEMPT_TAG = "rung.attempt"
_METRICS_PER_BATCH = 800
_PARAMS_PER_BATCH = 100


class Runs:
    """The runs of one search."""

    def __init__(self, uri: str, home: Home, name: str, search_id: str) -> None:
        self.client = MlflowClient(uri, uri)
        self._uri, self._home, self._search_id = uri, home, search_id
        self._experiment = self._find_experiment(name, home)

    def _find_experiment(self, name: str, home: Home) -> str:
        """The experiment of this name or, if that is deleted or unwritable, `name (2)` etc."""
        is_served = self._uri.startswith(("http", "databricks"))
        title, count = name, 1
        while experiment := self.client.get_experiment_by_name(title):
            is_writable = is_served or "mlflow-artifacts:" not in experiment.artifact_location
            if experiment.lifecycle_stage == "active" and is_writable:
                return experiment.experiment_id
            title = f"{name} ({(count := count + 1)})"
        folder = home.artifacts / hashlib.sha256(title.encode()).hexdigest()[:12]
        kind = {"mlflow.experimentKind": "custom_model_development"}  # Else the UI assumes GenAI.
        return self.client.create_experiment(title, None if is_served else folder.as_uri(), kind)

    def existing(self) -> dict[int, Sent]:
        """The runs that MLflow has, by trial: a crash may have kept one out of the ledger."""
        found, token = {}, None
        while True:
            page = self.client.search_runs(
                [self._experiment],
                f"tags.`{SEARCH_TAG}` = '{self._search_id}'",
                ViewType.ACTIVE_ONLY,
                page_token=token,
            )
            for run in page:
                tags = run.data.tags
                sent = Sent(run.info.run_id, run.info.artifact_uri, int(tags.get(ATTEMPT_TAG, 0)))
                found[int(tags.get(TRIAL_TAG, PARENT))] = sent
            if not (token := page.token):
                return found

    def create(self, name: str, started: float, tags: Mapping[str, str], attempt: int = 0) -> Sent:
        tags = {
            **tags,
            SEARCH_TAG: self._search_id,
            **({ATTEMPT_TAG: str(attempt)} if attempt else {}),
        }
        tags = {key: names.value(text) for key, text in tags.items()}
        info = self.client.create_run(self._experiment, int(started * 1000), tags, name[:200]).info
        return Sent(info.run_id, info.artifact_uri, attempt)

    def log(
        self,
        sent: Sent,
        metrics: Sequence[Metric] = (),
        params: Mapping[str, str] | None = None,
        tags: Mapping[str, str] | None = None,
    ) -> None:
        all_params = [Param(*item) for item in (params or {}).items()]
        all_tags = [RunTag(key, names.value(text)) for key, text in (tags or {}).items()]
        while metrics or all_params or all_tags:
            self.client.log_batch(
                sent.run_id,
                metrics[:_METRICS_PER_BATCH],
                all_params[:_PARAMS_PER_BATCH],
                all_tags,
                synchronous=True,
            )
            metrics, all_params = metrics[_METRICS_PER_BATCH:], all_params[_PARAMS_PER_BATCH:]
            all_tags = []

    def set_status(self, sent: Sent, status: str, ended: float | None) -> None:
        if status == "RUNNING":
            self.client.update_run(sent.run_id, status)
        else:
            self.client.set_terminated(sent.run_id, status, int(ended * 1000) if ended else None)
        sent.status = status

    def artifacts(self, sent: Sent) -> Artifacts:
        return Artifacts(sent.artifact_uri, self._uri, self._home)

    def attach(self, sent: Sent, files: Files) -> None:
        self.artifacts(sent).attach(files)


def point(name: str, value: float, time: float, step: int) -> Metric:
    """MLflow stores a point sent twice with one time only once, so the time is the record's."""
    return Metric(names.key(name), value, int(time * 1000), step)


def is_refusal(error: Exception) -> bool:
    """Whether trying again is useless, as when the user has deleted the run."""
    codes = ("INVALID_PARAMETER_VALUE", "RESOURCE_DOES_NOT_EXIST")
    return isinstance(error, MlflowException) and error.error_code in codes
