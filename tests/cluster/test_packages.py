"""The node's cache, and the layer of a spec's packages in it."""

import os
import subprocess
import sys
import time

import pytest

from cluster.wheels import write_wheel
from rung.errors import RungError
from rung.worker.cache import UNUSED_DAYS, cached
from rung.worker.packages import Packages


@pytest.fixture(autouse=True)
def node(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PATH", os.environ["PATH"])
    monkeypatch.setenv("PYTHONPATH", "")
    monkeypatch.setattr(sys, "path", list(sys.path))


def test_a_folder_is_filled_once_unless_that_failed():
    def fail(folder):
        (folder / "half").mkdir(parents=True)
        raise OSError

    with pytest.raises(OSError):
        cached("a", fail)
    folder = cached("a", lambda folder: folder.mkdir())
    assert list(folder.iterdir()) == []
    assert cached("a", fail) == folder


def test_only_what_is_long_unused_is_evicted():
    old, recent = (cached(name, lambda folder: folder.mkdir()) for name in ("old", "recent"))
    os.utime(old.with_suffix(".used"), (0, time.time() - (UNUSED_DAYS + 1) * 86400))
    cached("new", lambda folder: folder.mkdir())
    assert (old.exists(), recent.exists()) == (False, True)


def test_packages_build_on_the_node_s_own_reach_scripts_and_follow_a_changed_file(tmp_path):
    for value in (7, 8):
        os.environ["PYTHONPATH"] = ""
        wheel = write_wheel(tmp_path, "extra_package", value, requires="psutil")
        packages = Packages([f"./{wheel}"], tmp_path)
        packages.activate()
        script = "import extra_package, psutil; print(extra_package.VALUE, psutil.__file__)"
        printed, psutil_file = subprocess.check_output(["python", "-c", script], text=True).split()
        assert int(printed) == value
        assert psutil_file == sys.modules["psutil"].__file__


def test_a_package_that_cannot_be_had_is_named(tmp_path):
    with pytest.raises(RungError, match=r"(?s)pip failed on node.*absent-1\.0"):
        Packages(["./absent-1.0-py3-none-any.whl"], tmp_path)


def test_another_version_of_a_loaded_package_is_refused(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "extra_package", sys)
    with pytest.raises(RungError, match=r"need extra.package 1\.0.*install them on the nodes"):
        Packages([f"./{write_wheel(tmp_path, 'extra_package', 7)}"], tmp_path)
