"""Which MLflow store to use, and making the default one."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from rung.store.folder import SearchFolder
from rung.store.home import Home
from rung.tracking.private_mlflow import create_tables

QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}
"""Set before MLflow is imported."""


def default_uri(home: Home) -> str:
    return _sqlite_uri(home.database)


def _sqlite_uri(file: Path) -> str:
    return "sqlite:///" + str(file).replace("%", "%25").replace("?", "%3F")


def chosen_uri() -> str | None:
    """MLFLOW_TRACKING_URI, with a relative SQLite path made to work from any folder."""
    uri = os.environ.get("MLFLOW_TRACKING_URI") or None
    if uri and uri.startswith("sqlite:///") and not uri.startswith("sqlite:////"):
        return f"{_sqlite_uri(Path.cwd())}/{uri.removeprefix('sqlite:///')}"
    return uri


def is_shared(uri: str | None) -> bool:
    """Whether other machines can reach this store."""
    return uri is not None and not uri.startswith("sqlite")


def tracking_uri(folder: SearchFolder) -> str:
    """Where a search is mirrored: as the environment says, else where it was at first."""
    return chosen_uri() or folder.private().tracking_uri or default_uri(Home.of(folder))


def prepare_database(home: Home) -> str:
    """Makes `mlflow.db` if there is none, whole or not at all, and returns its URI."""
    from filelock import FileLock

    home.prepare()
    with FileLock(home.own / "mlflow.lock"):
        if not home.database.exists():
            os.environ.update(QUIET)
            draft = home.own / f"mlflow-{os.getpid()}.db"
            create_tables(_sqlite_uri(draft), home.artifacts.as_uri())
            with closing(sqlite3.connect(draft)) as database:
                database.execute("PRAGMA journal_mode = WAL")
            draft.rename(home.database)
    return default_uri(home)
