"""Which MLflow store to use, and making it ready."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from rung.errors import RungError
from rung.store.folder import SearchFolder
from rung.store.home import Home
from rung.tracking.private_mlflow import create_tables
from rung.tracking.relocation import relocate_search, relocate_store
from rung.tracking.uris import SQLITE, database_file, sqlite_uri

QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}
"""Set before MLflow is imported."""


class DamagedStore(RungError):
    pass


def default_uri(home: Home) -> str:
    return sqlite_uri(home.database)


def chosen_uri() -> str | None:
    """MLFLOW_TRACKING_URI, with a relative SQLite path made to work from any folder."""
    uri = os.environ.get("MLFLOW_TRACKING_URI") or None
    if uri and uri.startswith(SQLITE) and not uri.startswith(f"{SQLITE}/"):
        return f"{sqlite_uri(Path.cwd())}/{uri.removeprefix(SQLITE)}"
    return uri


def is_shared(uri: str | None) -> bool:
    """Whether other machines can reach this store."""
    return uri is not None and not uri.startswith("sqlite")


def tracking_uri(folder: SearchFolder) -> str:
    """Where a search is mirrored: as the environment says, else where it was at first.

    If the project has been moved or copied, the search first settles in where it is now.
    """
    relocate_search(folder, chosen_uri())
    return chosen_uri() or folder.private().tracking_uri or default_uri(Home.of(folder))


def ready(uri: str, home: Home) -> str:
    """The URI, once its store exists and knows where this home is."""
    if uri == default_uri(home):
        _create_database(home)
    if database := database_file(uri):
        try:
            relocate_store(database, home)
        except sqlite3.OperationalError:  # It has no tables yet, or is read-only.
            pass
        except sqlite3.DatabaseError as error:
            raise DamagedStore(
                f"{database} is damaged ({error}); move it away, "
                "and `rung resume SEARCH` fills a new one from the search's record"
            ) from None
    return uri


def prepare_database(home: Home) -> str:
    """The URI of the home's own `mlflow.db`, ready for use."""
    return ready(default_uri(home), home)


def _create_database(home: Home) -> None:
    """Whole or not at all, and only if there is none."""
    from filelock import FileLock

    if home.database.exists():
        return
    home.prepare()
    with FileLock(home.own / "mlflow.lock"):
        if not home.database.exists():
            os.environ.update(QUIET)
            draft = home.own / f"mlflow-{os.getpid()}.db"
            create_tables(sqlite_uri(draft), home.artifacts.as_uri())
            with closing(sqlite3.connect(draft)) as database:
                database.execute("PRAGMA journal_mode = WAL")
            draft.rename(home.database)
