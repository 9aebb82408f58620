"""Searches stored in each format must open, whole, in every later version. Never remake them."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

STORED = sorted(Path(__file__).parent.glob("format-*"))


def restore(project, stored):
    expected = json.loads((stored / "trials.json").read_text())
    (search,) = (path for path in stored.iterdir() if path.is_dir())
    folder = shutil.copytree(search, project.path / ".rung/searches" / search.name)
    return folder, expected


@pytest.mark.parametrize("stored", STORED, ids=lambda path: path.name)
def test_it_reads_the_same_and_can_be_extended_into_a_new_store(project, stored):
    _, expected = restore(project, stored)
    assert [{key: t[key] for key in expected[0]} for t in project.trials()] == expected
    project.rung("resume", "s", "--trials", len(expected) + 2)
    assert len(project.trials()) == len(expected) + 2
    project.assert_mirrored()
    assert project.mlflow().list_artifacts(project.trials()[0]["run_id"], "checkpoint")


def test_a_newer_format_is_refused(project):
    folder, _ = restore(project, STORED[0])
    with closing(sqlite3.connect(folder / "record.db")) as database:
        database.execute("PRAGMA user_version = 99")
    assert "has format 99" in project.rung("trials", "s", code=2)
