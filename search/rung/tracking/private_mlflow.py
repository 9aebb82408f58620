"""All that Rung uses of MLflow beyond its public API. Each function imports MLflow when called.

tests/tracking/test_private_mlflow.py names what a new version of MLflow has moved.
"""

import os
import sqlite3
import sys
import warnings
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mlflow.store.artifact.artifact_repo import ArtifactRepository

RATE_LIMIT_WAITS = (0.5, 1, 2, 4, 8)
"""Seconds between the tries of one request, unless the server names a time."""
LOCATIONS = (
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
    ("experiments", "artifact_location"),
)
"""The tables and columns in which MLflow keeps the URIs of files."""
FIRST_VISIT_SCRIPT = """
localStorage["mlflow.workflowType_v1"] ??= '"machine_learning"';
localStorage["mlflow.assistant.fab.autoOpenedOnFirstLoad_v1"] ??= "true";
"""
"""Makes a new browser profile see training runs, and not GenAI traces or the absent assistant."""


def artifact_repository(artifact_uri: str, tracking_uri: str) -> "ArtifactRepository":
    """The public client cannot delete files, and would first ask the server for this URI."""
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    return get_artifact_repository(artifact_uri, tracking_uri=tracking_uri)


def create_tables(database_uri: str, artifact_root: str) -> None:
    """Makes an empty store and closes it, which the public client never does."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    SqlAlchemyStore(database_uri, artifact_root).engine.dispose()


def artifact_locations(database: Path) -> list[str]:
    """Where each experiment of a SQLite store keeps its files."""
    with closing(sqlite3.connect(database, timeout=30)) as db:
        return [uri for (uri,) in db.execute("SELECT artifact_location FROM experiments") if uri]


def rewrite_locations(database: Path, old: str, new: str) -> None:
    """Changes every URI at or under `old`, which MLflow itself has no way to do."""
    with closing(sqlite3.connect(database, timeout=30)) as db, db:
        for table, column in LOCATIONS:
            db.execute(
                f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                f"WHERE substr({column} || '/', 1, length(:old) + 1) = :old || '/'",
                {"old": old, "new": new},
            )


def wait_when_rate_limited() -> None:
    """Makes this process repeat a request that was answered 429, which had no effect.

    The mirror runs without MLflow's own retries, which would hide an outage for minutes.
    """
    from mlflow.utils import request_utils
    from urllib3.util import Retry

    class OnlyRateLimits(Retry):
        RETRY_AFTER_STATUS_CODES = frozenset({429})

        def get_backoff_time(self) -> float:
            return RATE_LIMIT_WAITS[len(self.history) - 1]

        def get_retry_after(self, response: Any) -> float | None:
            return min(super().get_retry_after(response) or 0, 60)

    retry = OnlyRateLimits(
        total=len(RATE_LIMIT_WAITS),
        connect=0,
        read=0,
        other=0,
        allowed_methods=None,
        status_forcelist=[429],
        raise_on_status=False,
    )
    make_session = request_utils._get_request_session

    def patient_session(max_retries: int, *arguments: Any, **options: Any) -> Any:
        session = make_session(max_retries, *arguments, **options)
        for adapter in session.adapters.values() if max_retries == 0 else ():
            adapter.max_retries = retry
        return session

    vars(request_utils)["_get_request_session"] = patient_session


def server_application(store: str, artifacts: str) -> Any:
    """MLflow's server as an ASGI application, without its job runners and its assistant."""
    os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false")
    os.environ.setdefault("MLFLOW_MODEL_CATALOG_URI", "")  # Else it downloads a price list.
    warnings.filterwarnings("ignore", "starlette.middleware.wsgi")
    # Requests probe for this plugin, which is unused here, and trip over each other's imports.
    sys.modules["mlflow.server.auth"] = None  # type: ignore[assignment]
    from fastapi import APIRouter
    from mlflow.server import app, constants, fastapi_app, handlers

    served = "mlflow-artifacts:/"
    os.environ.update(
        {
            constants.BACKEND_STORE_URI_ENV_VAR: store,
            constants.REGISTRY_STORE_URI_ENV_VAR: store,
            constants.ARTIFACT_ROOT_ENV_VAR: served,
            constants.ARTIFACTS_DESTINATION_ENV_VAR: artifacts,
            constants.SERVE_ARTIFACTS_ENV_VAR: "true",
        }
    )
    handlers.initialize_backend_stores(store, store, served)
    page = Path(app.static_folder or "", "index.html").read_text(encoding="utf-8")
    page = page.replace("<head>", f"<head><script>{FIRST_VISIT_SCRIPT}</script>", 1)
    app.view_functions["serve"] = lambda: page
    # The assistant runs programs for whoever seems local, as all do who come through a tunnel.
    vars(fastapi_app)["assistant_router"] = APIRouter()
    return fastapi_app.create_fastapi_app()
