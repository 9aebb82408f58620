"""MLflow's server and UI as one process, without the job runners that `mlflow server` adds.

As a program it serves MLFLOW_BACKEND_STORE_URI, or else the home's own store. Beyond loopback it
asks every client for the MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD that it was given.
"""

import argparse
import os
import socket
import sys
from typing import Any

from rung.cluster.credentials import TRACKING_USER
from rung.cluster.network import LOOPBACK, listen, resolve
from rung.errors import InputError, RungError
from rung.store.home import Home

_TRAINING_VIEW = "#/experiments?workflowType=machine_learning"


def ui(*, port: int = 5000) -> None:
    """Serves the home's store on loopback until interrupted."""
    with listen(LOOPBACK, port, "--port") as listener:
        app = _application(Home.current(), store=None, artifacts=None)
        print(
            f"MLflow is at http://{LOOPBACK}:{port}/{_TRAINING_VIEW} (Ctrl-C ends it)", flush=True
        )
        _run(app, listener)


def serve(*, host: str, port: int, store: str | None, artifacts: str | None) -> None:
    address, password = resolve(host, "--host"), os.environ.get("MLFLOW_TRACKING_PASSWORD")
    if address != LOOPBACK and not password:
        raise InputError(f"listening on {host} needs a password; set MLFLOW_TRACKING_PASSWORD")
    if password:  # Checking the Host header only protects a server that has no password.
        os.environ.setdefault("MLFLOW_SERVER_ALLOWED_HOSTS", "*")
    app = _application(Home.current(), store, artifacts)
    if password:
        from rung.cluster.password_gate import PasswordGate

        user = os.environ.get("MLFLOW_TRACKING_USERNAME") or TRACKING_USER
        app = PasswordGate(app, user, password)
    with listen(address, port, "--port") as listener:
        _run(app, listener)


def _application(home: Home, store: str | None, artifacts: str | None) -> Any:
    os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false")
    os.environ.setdefault("MLFLOW_MODEL_CATALOG_URI", "")  # Else it downloads a price list.
    # Requests probe for this plugin, which is unused here, and trip over each other's imports.
    sys.modules["mlflow.server.auth"] = None  # type: ignore[assignment]
    from fastapi import APIRouter
    from mlflow.server import constants, fastapi_app, handlers

    from rung.tracking.store import prepare_database

    store, served = store or prepare_database(home), "mlflow-artifacts:/"
    os.environ.update(
        {
            constants.BACKEND_STORE_URI_ENV_VAR: store,
            constants.REGISTRY_STORE_URI_ENV_VAR: store,
            constants.ARTIFACT_ROOT_ENV_VAR: served,
            constants.ARTIFACTS_DESTINATION_ENV_VAR: artifacts or str(home.artifacts),
            constants.SERVE_ARTIFACTS_ENV_VAR: "true",
        }
    )
    handlers.initialize_backend_stores(store, store, served)
    # The assistant runs programs for whoever seems local, as all do who come through a tunnel.
    vars(fastapi_app)["assistant_router"] = APIRouter()
    return fastapi_app.create_fastapi_app()


def _run(app: Any, listener: socket.socket) -> None:
    import uvicorn

    # MLflow's start-up hooks serve only its assistant and its jobs, and would call Docker.
    config = uvicorn.Config(
        app, lifespan="off", ws="none", log_level="warning", timeout_graceful_shutdown=3
    )
    uvicorn.Server(config).run([listener])


def main() -> None:
    parser = argparse.ArgumentParser(prog=f"python -m {__spec__.name}", description=__doc__)
    parser.add_argument("--host", default=LOOPBACK)
    parser.add_argument("--port", type=int, default=5000)
    parser.add_argument("--artifacts", help="a folder or a bucket's URI (default: in RUNG_HOME)")
    try:
        serve(**vars(parser.parse_args()), store=os.environ.get("MLFLOW_BACKEND_STORE_URI"))
    except RungError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)


if __name__ == "__main__":
    main()
