"""All that Rung uses of MLflow beyond its public API. Each function imports MLflow when called.

tests/tracking/test_private_mlflow.py names what a new version of MLflow has moved.
"""

import os
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mlflow.store.artifact.artifact_repo import ArtifactRepository


def artifact_repository(artifact_uri: str, tracking_uri: str) -> "ArtifactRepository":
    """The public client cannot delete files, and would first ask the server for this URI."""
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    return get_artifact_repository(artifact_uri, tracking_uri=tracking_uri)


def create_tables(database_uri: str, artifact_root: str) -> None:
    """Makes an empty store and closes it, which the public client never does."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    SqlAlchemyStore(database_uri, artifact_root).engine.dispose()


def server_application(store: str, artifacts: str) -> Any:
    """MLflow's server as an ASGI application, without its job runners and its assistant."""
    os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false")
    os.environ.setdefault("MLFLOW_MODEL_CATALOG_URI", "")  # Else it downloads a price list.
    # Requests probe for this plugin, which is unused here, and trip over each other's imports.
    sys.modules["mlflow.server.auth"] = None  # type: ignore[assignment]
    from fastapi import APIRouter
    from mlflow.server import constants, fastapi_app, handlers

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
    # The assistant runs programs for whoever seems local, as all do who come through a tunnel.
    vars(fastapi_app)["assistant_router"] = APIRouter()
    return fastapi_app.create_fastapi_app()
