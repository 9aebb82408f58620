import os
import shutil
from contextlib import suppress

import psutil
import pytest
from hypothesis import settings

from harness import Project
from rung.store.home import Home
from rung.tracking.store import QUIET, prepare_database

os.environ.update(QUIET)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def empty_mlflow(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("mlflow"))
    prepare_database(home)
    return home.database


def _project(path, empty_mlflow):
    shutil.copy(empty_mlflow, path)  # Making one takes seconds.
    project = Project(path)
    yield project
    for process in project.processes():
        with suppress(psutil.Error):
            process.kill()


@pytest.fixture
def project(tmp_path, empty_mlflow):
    yield from _project(tmp_path, empty_mlflow)


@pytest.fixture(scope="module")
def shared_project(tmp_path_factory, empty_mlflow):
    """For a module whose tests read one search. Mark it with an `xdist_group`."""
    yield from _project(tmp_path_factory.mktemp("project"), empty_mlflow)


@pytest.fixture
def lab(tmp_path, monkeypatch):
    from lab import Lab

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))
    return Lab(tmp_path)
