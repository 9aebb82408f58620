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
from rung.errors import InputError, RungError
from rung.network import LOOPBACK, listen, resolve
from rung.results.search import Search, readable_searches
from rung.store.home import Home
from rung.tracking import links
from rung.tracking.private_mlflow import server_application
from rung.tracking.store import is_shared, prepare_database


def ui(search: str | Search | None = None, *, port: int = 5000) -> None:
    """Serves the home's store on loopback until interrupted.

    The link that it prints opens on the trials of `search`, or else of the latest search.
    """
    home = Home.current()
    if isinstance(search, str):
        search = Search(home.find(search))
    latest = [header.id for header in home.headers() if header.kind == "search"][:1]
    shown = search or next(iter(readable_searches(home, latest)), None)
    # The UI probes for features that this store lacks, and MLflow logs each probe as an error.
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "CRITICAL")
    with listen(LOOPBACK, port, "--port") as listener:
        app = _application(home, store=None, artifacts=None)
        page = links.EXPERIMENTS
        if shown and not is_shared(shown.folder.private().tracking_uri):
            page = links.to_search(shown.status())
        print(f"MLflow is at http://{LOOPBACK}:{port}/{page} (Ctrl-C ends it)", flush=True)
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
    return server_application(store or prepare_database(home), artifacts or str(home.artifacts))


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
