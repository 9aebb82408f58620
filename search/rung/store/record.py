"""The record of one search: a SQLite file with one writer and any number of readers."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import Any, Literal, Self

from rung.errors import InputError
from rung.params import Params
from rung.trial import Score, State, Trial

FORMAT = 1

_SCHEMA = f"""
PRAGMA journal_mode = WAL;
PRAGMA user_version = {FORMAT};
CREATE TABLE header (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE trials (number INTEGER PRIMARY KEY, revision INTEGER NOT NULL, entry TEXT NOT NULL);
CREATE INDEX changes ON trials (revision);
CREATE TABLE epochs (
    trial INTEGER, epoch INTEGER, time REAL NOT NULL, metrics TEXT NOT NULL, score TEXT NOT NULL,
    PRIMARY KEY (trial, epoch)
) WITHOUT ROWID;
CREATE TABLE priors (params TEXT NOT NULL, state TEXT NOT NULL, curve TEXT NOT NULL);
"""

Kind = Literal["search", "retrain", "continue", "ensemble"]


class SearchState(StrEnum):
    RUNNING = "running"
    FINISHED = "finished"
    STOPPED = "stopped"
    FAILED = "failed"
    DIED = "died"


@dataclass
class Header:
    """What is known of the search as a whole."""

    id: str
    kind: Kind
    created: float
    spec: dict[str, Any]
    programs: list[dict[str, Any]]
    """The code that trials run, as `Program` fields. Only an ensemble has more than one."""
    spec_file: str | None = None
    overrides: dict[str, Any] = field(default_factory=dict)
    sources: list[str] = field(default_factory=list)
    """The searches that a retraining, a continuation or an ensemble draws on."""
    register: str | None = None
    state: str = SearchState.RUNNING
    message: str | None = None
    """Why it ended or, while it runs, what it waits for."""
    started: float | None = None
    """When the latest driver began to train."""
    ended: float | None = None
    breaks: list[list[float]] = field(default_factory=list)
    """From when to when it stood still, before each resumption."""
    abilities: list[str] | None = None
    """What the trainable can do; see `rung.worker.forms.abilities`."""
    outcome: dict[str, Any] | None = None


@dataclass
class Entry:
    """What is known of one trial, apart from its curve."""

    number: int
    params: Params
    variant: str | None = None
    state: State = State.RUNNING
    error: str | None = None
    epochs: int = 0
    best_epoch: int | None = None
    score: Score | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    """The most recent value of each metric as of the best epoch."""
    kept_epoch: int | None = None
    """The epoch of the trial's checkpoint: the best of those that gave one."""
    resume_epoch: int | None = None
    """The epoch of the checkpoint to resume from."""
    seconds: float = 0.0
    started: float | None = None
    ended: float | None = None
    on_worker: bool = False
    program: int = 0
    source: dict[str, Any] | None = None
    """The `search`, `trial` and `run_id` that this trial repeats or continues."""
    until: int | None = None
    """Set when training on all the data: end at this epoch, as nothing can be scored."""
    attempt: int = 0
    """How often it was started afresh after failing."""
    revision: int = 0

    def interrupted(self) -> Self:
        """The trial as it stands once its search is no longer running."""
        if self.state is State.RUNNING:
            return replace(self, state=State.CANCELLED, on_worker=False)
        return replace(self, on_worker=False) if self.on_worker else self


@dataclass(frozen=True)
class Epoch:
    number: int
    time: float
    metrics: dict[str, float]
    score: Score | None


class Record:
    """Each write is one transaction. Not thread-safe: callers that share one take turns."""

    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path, timeout=30, check_same_thread=False)
        try:
            (found,) = self._db.execute("PRAGMA user_version").fetchone()
        except sqlite3.DatabaseError as error:
            raise InputError(f"{path} cannot be read: {error}") from None
        if found > FORMAT:
            raise InputError(
                f"{path} has format {found}, and this Rung reads up to {FORMAT}; upgrade Rung"
            )

    @classmethod
    def create(cls, path: Path, header: Header) -> Self:
        record = cls(path)
        record._db.executescript(_SCHEMA)
        record.update(**vars(header))
        return record

    def close(self) -> None:
        self._db.close()

    def copy_to(self, path: Path) -> None:
        with closing(sqlite3.connect(path)) as copy:
            self._db.backup(copy)

    def header(self) -> Header:
        rows = self._db.execute("SELECT key, value FROM header")
        return Header(**{key: json.loads(value) for key, value in rows})

    def update(self, **fields: Any) -> None:
        """Sets fields of the header."""
        with self._db:
            rows = [(key, json.dumps(value)) for key, value in fields.items()]
            self._db.executemany("REPLACE INTO header VALUES (?, ?)", rows)

    def entries(self, since: int = 0) -> list[Entry]:
        """The trials that changed after the revision `since`, in order."""
        rows = self._db.execute("SELECT revision, entry FROM trials WHERE revision > ?", (since,))
        return sorted((_entry(*row) for row in rows), key=lambda entry: entry.number)

    def save(self, entries: Iterable[Entry], epochs: Iterable[tuple[int, Epoch]] = ()) -> None:
        """Writes trials together with their new epochs, each given with its trial's number."""
        with self._db:
            self._db.executemany(
                "REPLACE INTO trials SELECT ?, 1 + ifnull(max(revision), 0), ? FROM trials",
                [(entry.number, json.dumps(vars(entry))) for entry in entries],
            )
            self._db.executemany(
                "INSERT INTO epochs VALUES (?, ?, ?, ?, ?)",
                [
                    (n, e.number, e.time, json.dumps(e.metrics), json.dumps(e.score))
                    for n, e in epochs
                ],
            )

    def start_afresh(self, old: Entry) -> None:
        """Forgets a trial's progress, so that it is trained again from its first epoch."""
        fresh = Entry(old.number, old.params, old.variant, State.CANCELLED, attempt=old.attempt + 1)
        fresh.program, fresh.source, fresh.until = old.program, old.source, old.until
        self._db.execute("DELETE FROM epochs WHERE trial = ?", (old.number,))
        self.save([fresh])

    def curve(self, number: int, after: int = 0) -> list[Epoch]:
        query = "SELECT epoch, time, metrics, score FROM epochs WHERE trial = ? AND epoch > ?"
        return [
            Epoch(epoch, time, json.loads(metrics), _score(json.loads(score)))
            for epoch, time, metrics, score in self._db.execute(
                f"{query} ORDER BY epoch", (number, after)
            )
        ]

    def last_epoch_time(self) -> float | None:
        return self._db.execute("SELECT max(time) FROM epochs").fetchone()[0]

    def history(self) -> Iterator[Trial]:
        """The trials as the planner knows them."""
        for e in self.entries():
            scores = [epoch.score for epoch in self.curve(e.number)]
            yield Trial(e.number, e.params, e.variant, e.state, scores)

    def priors(self) -> Iterator[Trial]:
        rows = self._db.execute("SELECT params, state, curve FROM priors ORDER BY rowid")
        for number, (params, state, curve) in enumerate(rows):
            scores = [_score(score) for score in json.loads(curve)]
            yield Trial(number, json.loads(params), None, State(state), scores)

    def add_priors(self, trials: Iterable[Trial]) -> None:
        with self._db:
            rows = [(json.dumps(t.params), t.state, json.dumps(t.curve)) for t in trials]
            self._db.executemany("INSERT INTO priors VALUES (?, ?, ?)", rows)


def _score(stored: Sequence[Any] | None) -> Score | None:
    return None if stored is None else Score(stored[0], tuple(stored[1]))


def _entry(revision: int, text: str) -> Entry:
    entry = Entry(**json.loads(text))
    entry.state, entry.revision = State(entry.state), revision
    entry.score = _score(entry.score)
    return entry
