import shutil
import signal

import pytest

from rung.cli.main import main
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
    for name in ("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "MLFLOW_HTTP_REQUEST_TIMEOUT"):
        monkeypatch.setenv(name, "0" if "RETRIES" in name else "30")
    return home


@pytest.fixture
def rung(capsys, monkeypatch):
    """Runs a command in this process, and gives all that it printed."""
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def run(*words, code=0):
        capsys.readouterr()
        found, said = main([*map(str, words)]), "".join(capsys.readouterr())
        assert found == code, said
        return said

    return run


@pytest.fixture
def written(home):
    return Written(home)
