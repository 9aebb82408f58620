"""What the mirror has sent to MLflow so far. It can be lost: the mirror then sends all again."""

import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

PARENT = -1
UNKNOWN = -1
"""In place of a checkpoint's epoch, where the run may hold any checkpoint or part of one."""

_SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS runs (number INTEGER PRIMARY KEY, sent TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS trouble (only INTEGER PRIMARY KEY, reason TEXT);
CREATE TABLE IF NOT EXISTS notes (key TEXT PRIMARY KEY, value TEXT);
"""
_DAMAGE = (sqlite3.DatabaseError, ValueError, TypeError)


@dataclass
class Sent:
    """One MLflow run: a trial's, or the search's own under the number `PARENT`."""

    run_id: str
    artifact_uri: str
    attempt: int = 0
    revision: int = 0
    status: str = "RUNNING"
    has_params: bool = False
    epochs: float = 0
    """The epoch of the latest report that was sent."""
    step: int = 0
    """That report's step in MLflow."""
    values: dict[str, float] = field(default_factory=dict)
    """That report's metrics so far. It may gain more, or change."""
    has_error: bool = False
    checkpoint: float | None = None
    model_uri: str | None = None
    score: float | None = None
    standing: dict[str, str] = field(default_factory=dict)
    """The tags that depend on other trials, such as whether it is the winner."""
    missing: dict[str, str] = field(default_factory=dict)
    """The parts that MLflow did not take, each with the reason."""


class MirrorState:
    """To readers, a file that is damaged or gone is empty. `prepare` replaces it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._connection: sqlite3.Connection | None = None

    def prepare(self) -> None:
        """Makes it ready for writing, and for readers while that goes on."""
        try:
            self._db(create=True).executescript(_SCHEMA)
            _parse(self._db().execute("SELECT number, sent FROM runs").fetchall())
            if self._db().execute("PRAGMA quick_check").fetchall() == [("ok",)]:
                return
        except sqlite3.OperationalError:  # The disk is full or read-only; the file may be sound.
            raise
        except _DAMAGE:
            pass
        self.close()
        for ending in ("-wal", "-shm", ""):
            Path(f"{self._path}{ending}").unlink(missing_ok=True)
        self._db(create=True).executescript(_SCHEMA)

    def all(self) -> dict[int, Sent]:
        return self._runs("SELECT number, sent FROM runs")

    def get(self, number: int) -> Sent | None:
        return self._runs("SELECT number, sent FROM runs WHERE number = ?", number).get(number)

    def put(self, number: int, sent: Sent) -> None:
        self._db().execute("REPLACE INTO runs VALUES (?, ?)", (number, json.dumps(vars(sent))))

    def forget(self, number: int) -> None:
        self._db().execute("DELETE FROM runs WHERE number = ?", (number,))

    def clear(self) -> None:
        self._db().execute("DELETE FROM runs")

    def trouble(self) -> str | None:
        """Why the mirror's latest attempt failed, if it did."""
        rows = self._read("SELECT reason FROM trouble")
        return rows[0][0] if rows else None

    def set_trouble(self, reason: str | None) -> None:
        if reason != self.trouble():
            self._db().execute("REPLACE INTO trouble VALUES (0, ?)", (reason,))

    def note(self, key: str) -> str | None:
        """The `home` that it was last mirrored from, its `experiment`, or its mark as a `copy`."""
        rows = self._read("SELECT value FROM notes WHERE key = ?", key)
        return rows[0][0] if rows else None

    def set_note(self, key: str, value: str) -> None:
        self._db().execute("REPLACE INTO notes VALUES (?, ?)", (key, value))

    def copy_to(self, path: Path) -> None:
        with closing(sqlite3.connect(path)) as copy:
            if self.get(PARENT):
                self._db().backup(copy)

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def _db(self, *, create: bool = False) -> sqlite3.Connection:
        if self._connection is None:
            uri = f"{self._path.absolute().as_uri()}?mode={'rwc' if create else 'rw'}"
            self._connection = sqlite3.connect(
                uri, timeout=30, isolation_level=None, check_same_thread=False, uri=True
            )
            self._connection.execute("PRAGMA synchronous = NORMAL")
        return self._connection

    def _read(self, query: str, *values: object) -> list[Any]:
        try:
            return self._db().execute(query, values).fetchall()
        except _DAMAGE:
            self.close()  # The next read opens the file that has replaced this one.
            return []

    def _runs(self, query: str, *values: object) -> dict[int, Sent]:
        try:
            return _parse(self._read(query, *values))
        except _DAMAGE:
            self.close()
            return {}


def _parse(rows: list[tuple[int, str]]) -> dict[int, Sent]:
    return {number: Sent(**json.loads(sent)) for number, sent in rows}
