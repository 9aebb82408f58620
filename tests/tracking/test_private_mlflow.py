"""Says what to repair in tracking/private_mlflow.py when a new MLflow moves its insides."""

import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import rung
from rung.tracking.private_mlflow import LOCATIONS

USED = {
    "mlflow.store.artifact.artifact_repository_registry:get_artifact_repository": ["tracking_uri"],
    "mlflow.store.artifact.artifact_repo:ArtifactRepository.delete_artifacts": ["artifact_path"],
    "mlflow.store.artifact.artifact_repo:ArtifactRepository.log_artifacts": ["artifact_path"],
    "mlflow.store.tracking.sqlalchemy_store:SqlAlchemyStore": ["db_uri", "default_artifact_root"],
    "mlflow.utils.request_utils:_get_request_session": ["max_retries"],
    "mlflow.server:serve": [],
    "mlflow.server.constants:BACKEND_STORE_URI_ENV_VAR": [],
    "mlflow.server.constants:REGISTRY_STORE_URI_ENV_VAR": [],
    "mlflow.server.constants:ARTIFACT_ROOT_ENV_VAR": [],
    "mlflow.server.constants:ARTIFACTS_DESTINATION_ENV_VAR": [],
    "mlflow.server.constants:SERVE_ARTIFACTS_ENV_VAR": [],
    "mlflow.server.handlers:initialize_backend_stores": ["default_artifact_root"],
    "mlflow.server.fastapi_app:assistant_router": [],
    "mlflow.server.fastapi_app:create_fastapi_app": [],
}
LOOK = f"""
import inspect, pkgutil
for name, parameters in {USED!r}.items():
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        print(name, "is gone")
        continue
    for parameter in parameters:
        if parameter not in inspect.signature(found).parameters:
            print(name, "no longer takes", parameter)
"""


def test_mlflow_still_has_what_rung_uses():
    """In a process of its own, since importing MLflow's server changes the environment."""
    look = subprocess.run([sys.executable, "-c", LOOK], capture_output=True, text=True, check=True)
    assert not look.stdout, f"update tracking/private_mlflow.py:\n{look.stdout}"


def test_these_are_all_the_columns_that_hold_places_of_files(home):
    with closing(sqlite3.connect(home.database)) as database:
        query = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c"
        columns = set(database.execute(query))
    assert set(LOCATIONS) <= columns
    named = {name for _, name in LOCATIONS} - {"source"}
    assert {column for column in columns if column[1] in named} <= set(LOCATIONS)


def test_no_other_file_imports_mlflows_insides():
    private = re.compile(r"(from|import) mlflow\.(store|server|utils|protos|tracking)")
    files = [f for f in Path(rung.__file__).parent.rglob("*.py") if private.search(f.read_text())]
    assert [file.name for file in files] == ["private_mlflow.py"]
