"""What the mirror has sent to MLflow so far. It can be lost: the mirror then sends all again."""

import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

PARENT = -1
UNKNOWN = -1
"""In place of a checkpoint's epoch, where the run may hold any checkpoint or part of one."""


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
    names: list[str] = field(default_factory=list)
    """That report's metrics so far. It may gain more."""
    checkpoint: float | None = None
    model_uri: str | None = None


class MirrorState:
    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
        self._db.execute("PRAGMA synchronous = NORMAL")

    def prepare(self) -> None:
        """Makes it ready for writing, and for readers while that goes on."""
        self._db.executescript("""
            PRAGMA journal_mode = WAL;
            CREATE TABLE IF NOT EXISTS runs (number INTEGER PRIMARY KEY, sent TEXT NOT NULL);
            CREATE TABLE IF NOT EXISTS trouble (only INTEGER PRIMARY KEY, reason TEXT);
        """)

    def all(self) -> dict[int, Sent]:
        rows = self._db.execute("SELECT number, sent FROM runs")
        return {number: Sent(**json.loads(sent)) for number, sent in rows}

    def get(self, number: int) -> Sent | None:
        row = self._db.execute("SELECT sent FROM runs WHERE number = ?", (number,)).fetchone()
        return Sent(**json.loads(row[0])) if row else None

    def put(self, number: int, sent: Sent) -> None:
        self._db.execute("REPLACE INTO runs VALUES (?, ?)", (number, json.dumps(vars(sent))))

    def clear(self) -> None:
        self._db.execute("DELETE FROM runs")

    def trouble(self) -> str | None:
        """Why the mirror's latest attempt failed, if it did."""
        row = self._db.execute("SELECT reason FROM trouble").fetchone()
        return row[0] if row else None

    def set_trouble(self, reason: str | None) -> None:
        if reason != self.trouble():
            self._db.execute("REPLACE INTO trouble VALUES (0, ?)", (reason,))

    def copy_to(self, path: Path) -> None:
        with closing(sqlite3.connect(path)) as copy:
            self._db.backup(copy)

    def close(self) -> None:
        self._db.close()
