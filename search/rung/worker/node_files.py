"""Finds a program's code, data and packages on this node, fetching what the node cannot see."""

import os
import re
import socket
import tarfile
from contextlib import closing
from pathlib import Path
from typing import Any

from rung.errors import RungError
from rung.spec.model import BUILT_IN
from rung.store.files import size_of
from rung.worker.cache import cached, note_use
from rung.worker.packages import Packages
from rung.worker.protocol import Address, Briefing, Desk, Line, Parcel

MAX_FETCH_BYTES = 20_000_000_000


class NodeFiles:
    def __init__(self, address: Address, desk: Desk, briefing: Briefing, index: int) -> None:
        self.program = program = briefing.programs[index]
        self._address = address
        self._cached: list[Path] = []
        shares_disk = os.access(briefing.record, os.R_OK)
        code = briefing.code[index]
        self._kept = Path(code) if shares_disk else self._fetch(desk.parcel(code))
        is_home = shares_disk and program.root and Path(program.root, program.workdir).is_dir()
        self._original = Path(str(program.root)) if is_home else None
        self._stamps = {
            file.relative_to(self._kept): _stamp(file)
            for folder, _, names in os.walk(self._kept)
            for name in names
            if name.endswith((".py", ".sh", ".pkl"))
            and not (file := Path(folder, name)).is_symlink()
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
        self._packages = Packages(briefing.pip, self.workdir) if briefing.pip else None
        self._cached += [self._packages.folder] if self._packages else []

    def enter(self) -> None:
        """Readies the process for this program's code. The caller restores its settings."""
        os.chdir(self.workdir)
        if self._packages:
            self._packages.activate()
        for folder in self._cached:
            note_use(folder)

    def root(self) -> Path:
        """Where to run the code from: the user's own folder until they edit it, then the copy."""
        original = self._original
        if original and all(_stamp(original / name) == s for name, s in self._stamps.items()):
            return original
        return self._kept

    def uses_torch(self) -> bool:
        """Whether the code is built in, or any of its files imports torch."""
        files = (self._kept / name for name in self._stamps)
        return self.program.trainable in BUILT_IN or any(
            re.search(rb"(import|from) +(torch|lightning)", file.read_bytes()) for file in files
        )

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
        folder = cached(parcel.digest, lambda target: self._download(parcel, target))
        self._cached.append(folder)
        return folder / Path(parcel.path).name

    def _download(self, parcel: Parcel, target: Path) -> None:
        with closing(Line(self._address)) as line:
            line.call("download", parcel.path)
            with tarfile.open(fileobj=line.reader, mode="r|") as archive:
                archive.extractall(target, filter="data")
        if size_of(target) < parcel.size:
            raise RungError(f"{parcel.path} reached {socket.gethostname()} incomplete")


def _stamp(file: Path) -> tuple[int, int] | None:
    try:
        stat = file.stat()
    except OSError:
        return None
    return stat.st_size, stat.st_mtime_ns
