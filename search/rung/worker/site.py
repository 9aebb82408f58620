"""Finds a program's code and data on this node, fetching what the node cannot see."""

import os
import socket
import tarfile
from contextlib import closing
from pathlib import Path
from typing import Any

from filelock import FileLock

from rung.errors import RungError
from rung.store.files import remove, size_of
from rung.worker.protocol import Address, Briefing, Desk, Line, Parcel

MAX_FETCH_BYTES = 20_000_000_000


class Site:
    def __init__(self, address: Address, desk: Desk, briefing: Briefing, index: int) -> None:
        self.program = program = briefing.programs[index]
        self._address = address
        shares_disk = os.access(briefing.record, os.R_OK)
        code = briefing.code[index]
        self._kept = Path(code) if shares_disk else self._fetch(desk.parcel(code))
        is_home = shares_disk and program.root and Path(program.root, program.workdir).is_dir()
        self._original = Path(str(program.root)) if is_home else None
        self._stamps = {
            file.relative_to(self._kept): _stamp(file)
            for folder, _, names in os.walk(self._kept)
            for name in names
            if name.endswith((".py", ".sh")) and not (file := Path(folder, name)).is_symlink()
        }
        self.workdir = (self._original or self._kept) / program.workdir
        self._moved = {}
        for value, path in program.data.items():
            here = Path(path) if shares_disk else self._obtain(desk.parcel(path))
            if (
                here.exists()
                and here.resolve() != (self.workdir / Path(value).expanduser()).resolve()
            ):
                self._moved[value] = str(here)

    def root(self) -> Path:
        """Where to run the code from: the user's own folder until they edit it, then the copy."""
        original = self._original
        if original and all(_stamp(original / name) == s for name, s in self._stamps.items()):
            return original
        return self._kept

    def localize(self, value: Any) -> Any:
        """A copy of a config in which the paths of data lead to that data on this node."""
        if isinstance(value, dict):
            return {key: self.localize(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [self.localize(inner) for inner in value]
        return self._moved.get(value, value) if isinstance(value, str) else value

    def _obtain(self, parcel: Parcel) -> Path:
        path = Path(parcel.path)
        return path if path.exists() and size_of(path) == parcel.size else self._fetch(parcel)

    def _fetch(self, parcel: Parcel) -> Path:
        if parcel.size > MAX_FETCH_BYTES:
            raise RungError(
                f"node {socket.gethostname()} cannot see {parcel.path}, and its "
                f"{parcel.size:,} bytes are over the {MAX_FETCH_BYTES:,} that Rung sends; "
                "put it at that path on every node"
            )
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "rung", "fetched")
        cache.mkdir(mode=0o700, parents=True, exist_ok=True)
        target, draft = cache / parcel.digest, cache / f"{parcel.digest}.part"
        with FileLock(cache / f"{parcel.digest}.lock"):
            if not target.exists():
                remove(draft)
                with closing(Line(self._address)) as line:
                    line.call("download", parcel.path)
                    with tarfile.open(fileobj=line.reader, mode="r|") as archive:
                        archive.extractall(draft, filter="data")
                if size_of(draft) < parcel.size:
                    raise RungError(f"{parcel.path} reached {socket.gethostname()} incomplete")
                draft.rename(target)
        return target / Path(parcel.path).name


def _stamp(file: Path) -> tuple[int, int] | None:
    try:
        stat = file.stat()
    except OSError:
        return None
    return stat.st_size, stat.st_mtime_ns
