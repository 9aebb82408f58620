import shutil

import pytest

from rung.store.home import Home
from tracking.written import Written


@pytest.fixture
def home(tmp_path, empty_mlflow, monkeypatch):
    home = Home(tmp_path / "project")
    home.prepare()
    shutil.copy(empty_mlflow, home.database)
    monkeypatch.setenv("RUNG_HOME", str(home.path))
    for name in ("MLFLOW_TRACKING_URI", "RAY_ADDRESS"):
        monkeypatch.delenv(name, raising=False)
    return home


@pytest.fixture
def written(home):
    return Written(home)
