"""The record of one search: a SQLite file with one writer and any number of readers."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, Literal, Self

from rung.errors import InputError
from rung.store import relocation
from rung.trial import Change, Report, Score, State, Trial

FORMAT = 2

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

_NO_DAMAGE = ("SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_BUSY")

Kind = Literal["search", "retrain", "continue", "ensemble"]


class DamagedRecord(InputError):
    pass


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
    """What the trainable can do; see `rung.worker.adapters`."""
    outcome: dict[str, Any] | None = None
    trusted_from: float | None = None
    """The first epoch whose scores the planner found to say much about the final ones."""


class Record:
    """Each write is one transaction. Not thread-safe: callers that share one take turns."""

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        with self._reading():
            self._db = sqlite3.connect(path, timeout=30, check_same_thread=False)
            found = self._format()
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
        with self._reading():
            rows = self._db.execute("SELECT key, value FROM header")
            fields = {key: json.loads(value) for key, value in rows}
            fields["spec"].setdefault("progress", None)  # Format 1 counted the reports.
            return Header(**relocation.from_stored(fields, self._path.parent, self._format()))

    def update(self, **fields: Any) -> None:
        """Sets fields of the header. A record of an older format is migrated by this."""
        is_old = self._format() < FORMAT
        fields = vars(self.header()) | fields if is_old else fields
        with self._db:
            stored = relocation.to_stored(fields, self._path.parent)
            rows = [(key, json.dumps(value)) for key, value in stored.items()]
            self._db.executemany("REPLACE INTO header VALUES (?, ?)", rows)
            if is_old:
                self._db.execute(f"PRAGMA user_version = {FORMAT}")

    def trials(self, since: int = 0) -> list[Trial]:
        """Those that changed after the revision `since`, in order and without their curves."""
        with self._reading():
            query = "SELECT revision, entry FROM trials WHERE revision > ?"
            found = [_trial(*row) for row in self._db.execute(query, (since,))]
        return sorted(found, key=lambda trial: trial.number)

    def save(self, trials: Iterable[Trial], reports: Iterable[tuple[int, Report]] = ()) -> None:
        """Writes trials together with their new reports, each given with its trial's number."""
        with self._db:
            self._db.executemany(
                "REPLACE INTO trials SELECT ?, 1 + ifnull(max(revision), 0), ? FROM trials",
                [(trial.number, json.dumps(_fields(trial))) for trial in trials],
            )
            self._db.executemany(
                "REPLACE INTO epochs VALUES (?, ?, ?, ?, ?)",
                [
                    (number, r.epoch, r.time, json.dumps(r.metrics), json.dumps(r.score))
                    for number, r in reports
                ],
            )

    def start_afresh(self, old: Trial) -> None:
        """Forgets a trial's progress, so that it is trained again from its first epoch."""
        fresh = Trial(old.number, old.params, old.variant, State.CANCELLED, attempt=old.attempt + 1)
        fresh.program, fresh.source, fresh.until = old.program, old.source, old.until
        fresh.is_added, fresh.changes = old.is_added, [c for c in old.changes if c.trial is None]
        self._db.execute("DELETE FROM epochs WHERE trial = ?", (old.number,))
        self.save([fresh])

    def curve(self, number: int, start: float = 0) -> list[Report]:
        """The trial's reports, from the epoch `start` on."""
        query = "SELECT epoch, time, metrics, score FROM epochs WHERE trial = ? AND epoch >= ?"
        with self._reading():
            rows = self._db.execute(f"{query} ORDER BY epoch", (number, start))
            return [
                Report(epoch, time, json.loads(metrics), _score(json.loads(score)))
                for epoch, time, metrics, score in rows
            ]

    def last_epoch_time(self) -> float | None:
        return self._db.execute("SELECT max(time) FROM epochs").fetchone()[0]

    def history(self) -> Iterator[Trial]:
        """The trials with the scores of their curves, which is what the planner needs."""
        for trial in self.trials():
            trial.curve = [report._replace(metrics={}) for report in self.curve(trial.number)]
            yield trial

    def priors(self) -> Iterator[Trial]:
        """The trials of the search that this one learns from, with a score for each epoch."""
        rows = self._db.execute("SELECT params, state, curve FROM priors ORDER BY rowid")
        for number, (params, state, curve) in enumerate(rows):
            trial = Trial(number, json.loads(params), None, State(state))
            for epoch, score in enumerate(json.loads(curve), 1):
                trial.add(Report(epoch, 0, {}, _score(score)))
            yield trial

    def add_priors(self, trials: Iterable[Trial]) -> None:
        with self._db:
            scores = ((t, [report.score for report in t.curve]) for t in trials)
            rows = [(json.dumps(t.params), t.state, json.dumps(curve)) for t, curve in scores]
            self._db.executemany("INSERT INTO priors VALUES (?, ?, ?)", rows)

    def _format(self) -> int:
        return int(self._db.execute("PRAGMA user_version").fetchone()[0])

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, ValueError, TypeError, KeyError) as error:
            if getattr(error, "sqlite_errorname", "").startswith(_NO_DAMAGE):
                raise
            raise DamagedRecord(
                f"{self._path} cannot be read ({error}); restore it from a backup, "
                f"or remove the search with `rung delete {self._path.parent.name}`"
            ) from None


def _score(stored: Sequence[Any] | None) -> Score | None:
    return None if stored is None else Score(stored[0], tuple(stored[1]))


def _fields(trial: Trial) -> dict[str, Any]:
    return {name: value for name, value in vars(trial).items() if name != "curve"}


def _trial(revision: int, text: str) -> Trial:
    trial = Trial(**json.loads(text))
    trial.state, trial.revision, trial.score = State(trial.state), revision, _score(trial.score)
    trial.changes = [Change(*change) for change in trial.changes]
    return trial
