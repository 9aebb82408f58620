"""The folder that holds every search's record and, by default, MLflow's store."""

import os
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from rung.errors import InputError, did_you_mean
from rung.store.files import remove, walk
from rung.store.folder import SearchFolder
from rung.store.record import Header, Record

UNREADABLE = (InputError, ValueError)
"""What reading a damaged record raises, and what validating its damaged spec does."""


class UnknownSearch(InputError):
    pass


@dataclass(frozen=True)
class Unreadable:
    """A search whose record is damaged, gone, or from a newer Rung."""

    id: str
    reason: str
    created: float
    """As far as the times of its files tell."""

    @property
    def stem(self) -> str:
        return _stem(self.id)


def new_id(name: str) -> str:
    """Readable, safe as a file name and a job name, and unique."""
    stem = re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-")[:40] or "search"
    return f"{stem}-{time.strftime('%y%m%d')}-{secrets.token_hex(3)}"


def _stem(search_id: str) -> str:
    return search_id.rsplit("-", 2)[0]


def disk_use(folder: Path) -> int:
    """Links to one file count once. A running search may remove files meanwhile."""
    sizes = {}
    for file in walk(folder):
        with suppress(FileNotFoundError):
            facts = file.lstat()
            sizes[facts.st_ino] = facts.st_size
    return sum(sizes.values())


@dataclass(frozen=True)
class Home:
    path: Path

    @classmethod
    def current(cls) -> Self:
        return cls(Path(os.environ.get("RUNG_HOME") or ".").expanduser().resolve())

    @classmethod
    def of(cls, folder: SearchFolder) -> Self:
        return cls(folder.path.parents[2])

    @property
    def own(self) -> Path:
        return self.path / ".rung"

    @property
    def database(self) -> Path:
        return self.path / "mlflow.db"

    @property
    def artifacts(self) -> Path:
        return self.own / "artifacts"

    def folder(self, search_id: str) -> SearchFolder:
        return SearchFolder(self.own / "searches" / search_id)

    def submitted(self, search_id: str) -> Path:
        """Says where the code of a search that was submitted from here lies."""
        return self.own / "submitted" / f"{search_id}.json"

    def why_unwritable(self, cause: object) -> str:
        return (
            f"cannot write in {self.path} ({cause}); "
            "set RUNG_HOME to a folder where Rung may keep its searches"
        )

    def prepare(self) -> None:
        """Creates the home, out of git's sight."""
        try:
            (self.own / "searches").mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(self.why_unwritable(error.strerror)) from None
        if not all(os.access(folder, os.W_OK) for folder in (self.own, self.own / "searches")):
            raise InputError(self.why_unwritable("it is read-only"))
        if (self.own / ".gitignore").exists():
            return
        (self.own / ".gitignore").write_text("*\n")
        lists = (folder / ".git/info/exclude" for folder in (self.path, *self.path.parents))
        exclude = next((file for file in lists if file.is_file()), None)
        if exclude and os.access(exclude, os.W_OK) and b"mlflow.db*" not in exclude.read_bytes():
            with exclude.open("a") as file:
                file.write("\nmlflow.db*\n")

    @contextmanager
    def creating(self, search_id: str) -> Iterator[SearchFolder]:
        """An empty folder to fill, which becomes the search only once it is whole."""
        self.prepare()
        draft = self.own / "drafts" / search_id
        (draft / "logs").mkdir(parents=True)
        try:
            yield SearchFolder(draft)
            draft.rename(self.folder(search_id).path)
        finally:
            remove(draft)

    def headers(self) -> list[Header]:
        """Every search that this Rung can read, the newest first."""
        return self.scan()[0]

    def scan(self) -> tuple[list[Header], list[Unreadable]]:
        """Every search, the newest first."""
        headers, unreadable = [], []
        for path in (self.own / "searches").glob("*/"):
            try:
                headers.append(_header(SearchFolder(path)))
            except UNREADABLE as error:
                with suppress(FileNotFoundError):  # It was deleted just now.
                    created = min(file.lstat().st_mtime for file in (path, *path.iterdir()))
                    unreadable.append(Unreadable(path.name, str(error), created))
        return sorted(headers, key=lambda header: -header.created), unreadable

    def find(self, reference: str) -> SearchFolder:
        """The search with this id, or else the latest one of this name, if that can be read."""
        found = self.locate(reference)
        if isinstance(found, Unreadable):
            raise InputError(found.reason)
        return self.folder(found.id)

    def locate(self, reference: str) -> Header | Unreadable:
        if re.fullmatch(r"[\w-]{1,80}", reference):
            with suppress(*UNREADABLE):
                return _header(self.folder(reference))
        headers, unreadable = self.scan()
        searches = [header for header in headers if header.kind == "search"]
        stem = _stem(new_id(reference))
        matches: list[Header | Unreadable] = [u for u in unreadable if u.id == reference] or [
            *(header for header in searches if header.spec["name"] == reference),
            *(u for u in unreadable if u.stem == stem),
        ]
        if matches:
            return max(matches, key=lambda match: match.created)
        names = dict.fromkeys(header.spec["name"] for header in searches)
        remedy = did_you_mean(reference, names) if names else "work in its folder, or set RUNG_HOME"
        raise UnknownSearch(f"no search `{reference}` in {self.path}; {remedy}")


def _header(folder: SearchFolder) -> Header:
    if not folder.record.exists():
        raise InputError(
            f"{folder.record} is missing; `rung delete {folder.path.name}` removes the rest"
        )
    with closing(Record(folder.record)) as record:
        return replace(record.header(), id=folder.path.name)
