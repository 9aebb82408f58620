"""A project works wherever it is now, and one damaged file spoils nothing else."""

import json
import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from rung.store.home import Home
from rung.store.mirror_state import PARENT
from tracking.written import Written


def files(home):
    return {file: file.read_bytes() for file in home.artifacts.rglob("*") if file.is_file()}


def copied(home, monkeypatch):
    other = Home(shutil.copytree(home.path, home.path.with_name("é 50% copy")))
    monkeypatch.setenv("RUNG_HOME", str(other.path))
    return other


@pytest.mark.parametrize("is_named", [False, True])
def test_a_moved_project_finds_its_files_and_writes_none_outside(home, monkeypatch, is_named):
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{home.database}" if is_named else "")
        before = Written(home)
        before.train(0.5)
        before.finish()
        before.retrained(0.5, register="net")
    new = copied(home, monkeypatch)
    shutil.rmtree(home.path)
    written = before.reopen(new)
    written.train(0.6)
    written.finish()
    assert not home.path.exists()
    assert len(list(new.artifacts.rglob("state.pt"))) == 3
    assert written.run(0).info.run_id == before.search.mirror_state.get(0).run_id
    assert written.run(0).info.artifact_uri.startswith(new.artifacts.as_uri())
    assert written.client.get_model_version_download_uri("net", 1).startswith(new.path.as_uri())


@pytest.mark.parametrize("is_store_shared", [False, True])
def test_a_copy_is_extended_and_deleted_without_touching_the_original(
    home, tmp_path, rung, monkeypatch, is_store_shared
):
    if is_store_shared:
        monkeypatch.setenv(
            "MLFLOW_TRACKING_URI", f"sqlite:///{shutil.copy(home.database, tmp_path)}"
        )
    original = Written(home)
    original.train(0.5)
    original.finish()
    before, new = files(home), copied(home, monkeypatch)
    copy = original.reopen(new)
    copy.train(0.6)
    copy.finish()
    assert copy.run(1).info.artifact_uri.startswith(new.artifacts.as_uri())
    rung("delete", "s")
    assert files(home) == before
    assert not [file for file in files(new) if not is_store_shared]
    runs = original.client.search_runs([original.search.status().experiment_id])
    assert len(runs) == 2


def damage(file, how):
    with closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    content = file.read_bytes()
    for ending in ("", "-wal", "-shm"):
        file.with_name(file.name + ending).unlink(missing_ok=True)
    spoilt = {"empty": b"", "garbage": b"garbage" * 99, "half": content[: len(content) // 2]}
    if how != "gone":
        file.write_bytes(spoilt[how])


@pytest.mark.parametrize("how", ["empty", "garbage", "half", "gone"])
def test_a_damaged_record_is_listed_and_can_be_deleted(written, home, rung, how):
    bad = Written(home, "bad")
    for search in (written, bad):
        search.train(0.5)
        search.finish()
    damage(bad.folder.record, how)
    states = {status["id"]: status["state"] for status in json.loads(rung("list", "--json"))}
    assert states == {written.id: "finished", bad.id: "unreadable"}
    assert "0.5" in rung("trials", "s")
    assert f"rung delete {bad.id}" in rung("trials", "bad", code=2)
    rung("delete", bad.id)
    assert not bad.folder.path.exists()
    assert len(list(home.path.rglob("state.pt"))) == 2
    assert "unreadable" not in rung("list")


@pytest.mark.parametrize("how", ["empty", "garbage", "half", "gone"])
def test_a_damaged_mirror_state_is_rebuilt(written, home, rung, how):
    written.train(0.1, 0.2)
    written.finish()
    run_ids = [written.run(number).info.run_id for number in (PARENT, 0)]
    damage(written.folder.mirror_state, how)
    assert "MLflow is behind" in rung("status", "s")
    again = written.reopen(home)
    again.finish()
    assert [again.run(number).info.run_id for number in (PARENT, 0)] == run_ids
    assert again.history(0) == [(1, 0.1), (2, 0.2)]
    assert len(again.history(0, "rung.score")) == 1
    assert "MLflow is behind" not in rung("status", "s")


def test_a_search_is_deleted_although_mlflows_store_is_damaged(written, home, rung):
    written.train(0.1)
    written.finish()
    damage(home.database, "garbage")
    assert "move it away" in rung("report", "s", "-o", home.path / "r.html", code=1)
    rung("delete", "s")
    assert not list(home.path.rglob("state.pt"))


def test_a_home_that_cannot_be_written_names_the_remedy(home, rung, monkeypatch):
    (home.path / "t.py").write_text("def train(config): return 1")
    spec = {"trainable": "t.py:train", "metric": {"name": "a", "goal": "minimize"}}
    (home.path / "s.yaml").write_text(json.dumps(spec | {"parameters": {}}))
    access = os.access  # Tests may run as root, whom a folder's mode does not stop.
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK and access(path, mode))
    assert "set RUNG_HOME" in rung("run", home.path / "s.yaml", code=2)


def test_accents_pass_through_an_ascii_locale(project):
    Written(Home(project.path), "café").train(0.5, params={"x": "größe"})
    project.env |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert "größe" in project.rung("trials", "café")
