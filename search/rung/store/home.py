"""The folder that holds every search's record and, by default, MLflow's store."""

import os
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from rung.errors import InputError, did_you_mean
from rung.store.files import remove
from rung.store.folder import SearchFolder
from rung.store.record import Header, Record


class UnknownSearch(InputError):
    pass


def new_id(name: str) -> str:
    """Readable, safe as a file name and a job name, and unique."""
    stem = re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-")[:40] or "search"
    return f"{stem}-{time.strftime('%y%m%d')}-{secrets.token_hex(3)}"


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

    def prepare(self) -> None:
        """Creates the home, out of git's sight."""
        if (self.own / ".gitignore").exists():
            return
        (self.own / "searches").mkdir(parents=True, exist_ok=True)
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
        return self._scan()[0]

    def _scan(self) -> tuple[list[Header], dict[str, InputError]]:
        headers, unreadable = [], {}
        for file in (self.own / "searches").glob("*/record.db"):
            try:
                with closing(Record(file)) as record:
                    headers.append(record.header())
            except InputError as error:
                unreadable[file.parent.name] = error
        return sorted(headers, key=lambda header: -header.created), unreadable

    def find(self, reference: str) -> SearchFolder:
        """The search with this id, or else the latest one of this name."""
        if re.fullmatch(r"[\w-]{1,80}", reference) and self.folder(reference).record.exists():
            return self.folder(reference)
        headers, unreadable = self._scan()
        for search_id, error in unreadable.items():
            if search_id.rsplit("-", 2)[0] == new_id(reference).rsplit("-", 2)[0]:
                raise error
        searches = [header for header in headers if header.kind == "search"]
        for header in searches:
            if header.spec["name"] == reference:
                return self.folder(header.id)
        names = dict.fromkeys(header.spec["name"] for header in searches)
        remedy = did_you_mean(reference, names) if names else "work in its folder, or set RUNG_HOME"
        raise UnknownSearch(f"no search `{reference}` in {self.path}; {remedy}")
