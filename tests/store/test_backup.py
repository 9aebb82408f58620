"""The copy in RUNG_STORAGE, here a folder. `cluster/test_object_storage.py` uses a real S3."""

from pathlib import Path

import pytest

import rung
from rung.errors import InputError, RungError
from rung.results.search import Search
from rung.store import backup
from rung.store.buckets import Bucket
from rung.store.files import remove, walk
from rung.store.folder import Private
from rung.store.home import Home

CODE = """
    def train(config):
        for epoch in range(2):
            yield {"score": config["x"] + epoch}, {"x": config["x"]}
"""


@pytest.fixture
def folder(lab, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("RUNG_STORAGE", str(tmp_path_factory.mktemp("bucket")))
    lab.search(CODE, method="grid", epochs=2, parameters={"x": {"values": [1, 2]}})
    return lab.folder


def contents(root):
    files = {str(file.relative_to(root)): file for file in walk(root)}
    kept = ("code", "checkpoints", "logs")
    return {n: (f.read_bytes(), f.stat().st_mode) for n, f in files.items() if n.startswith(kept)}


def test_a_copy_comes_back_whole_but_for_its_secrets(folder):
    folder.keep_private(Private({"API_KEY": "hunter2-hunter2"}))
    (folder.code(0) / "code_.py").chmod(0o755)
    backup.back_up(folder)
    before, trials = contents(folder.path), Search(folder).trials()
    assert any(name.startswith("checkpoints") for name in before)
    assert not any("private" in name for name in backup.storage().files())
    assert rung.restore() == []

    remove(Home.of(folder).own)
    assert rung.restore() == ["s"]
    assert (contents(folder.path), Search(folder).trials()) == (before, trials)
    with pytest.raises(InputError, match=r"env\.API_KEY=VALUE"):
        rung.resume("s")


@pytest.mark.parametrize("failing_call", [0, 1])
def test_a_pass_that_is_cut_off_leaves_the_last_copy_whole(folder, monkeypatch, failing_call):
    backup.back_up(folder)
    before, upload, calls = contents(folder.path), Bucket.upload, iter(range(9))
    [old] = folder.checkpoints(0).iterdir()
    old.rename(folder.checkpoint(0, 9))

    def failing(*arguments):
        if next(calls) == failing_call:
            raise RungError("cut off")
        upload(*arguments)

    monkeypatch.setattr(Bucket, "upload", failing)
    with pytest.raises(RungError):
        backup.back_up(folder)
    remove(folder.path)
    rung.restore()
    assert contents(folder.path) == before


def test_only_changes_are_sent_and_what_is_removed_goes(folder, monkeypatch):
    backup.back_up(folder)
    remove(folder.checkpoints(0))
    upload, sent = Bucket.upload, []
    monkeypatch.setattr(Bucket, "upload", lambda *given: sent.extend(given[2]) or upload(*given))
    backup.back_up(folder)
    assert sent == ["record.zip"]
    assert not backup.storage().files("s/checkpoints/0")
    assert backup.storage().files("s/checkpoints/1")
    rung.delete("s")
    assert backup.storage().files() == []


def test_a_store_that_fails_stops_nothing_and_is_named(folder, monkeypatch, caplog):
    monkeypatch.setenv("RUNG_STORAGE", str(folder.record / "bucket"))
    with backup.backing_up(folder):
        pass
    assert "copy is behind" in caplog.text and "record.db/bucket" in caplog.text


def test_a_name_cannot_lead_out_of_its_folder(tmp_path):
    with pytest.raises(RungError, match="leads out"):
        Bucket(str(tmp_path)).download(["../x"], Path(tmp_path, "inner"))
