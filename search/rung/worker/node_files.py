"""Finds a search's code, data and packages on this node, fetching what the node cannot see."""

import os
import re
import socket
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any

from rung.errors import RungError
from rung.spec.model import BUILT_IN
from rung.store.files import fingerprint, receive_tree, size_of, stamp, walk
from rung.store.folder import SearchFolder
from rung.store.program import Program
from rung.worker.cache import cached, note_use
from rung.worker.packages import Packages
from rung.worker.protocol import Address, Briefing, DriverClient

MAX_FETCH_BYTES = 20_000_000_000
CODE = (".py", ".sh", ".pkl")


class NodeFiles:
    """Made once on a node, by its template. Each trial's process inherits it."""

    def __init__(self, address: Address, briefing: Briefing, scratch: Path) -> None:
        self._address, self._briefing, self.scratch = address, briefing, scratch
        self.search = SearchFolder(Path(briefing.folder))
        self.shares_disk = os.access(self.search.drafts, os.W_OK)
        self.programs: list[ProgramFiles] = []
        self._cached: list[Path] = []

    def prepare(self) -> None:
        for index, program in enumerate(self._briefing.programs):
            code = self._obtain(self.search.code(index), may_have_copy=False)
            data = {value: self._obtain(Path(path)) for value, path in program.data.items()}
            self.programs.append(ProgramFiles(program, code, data, self.shares_disk))
        if self._briefing.pip:
            packages = Packages(self._briefing.pip, self.programs[0].workdir)
            packages.activate()
            self._cached.append(packages.folder)

    def note_use(self) -> None:
        for folder in self._cached:
            note_use(folder)

    def _obtain(self, path: Path, may_have_copy: bool = True) -> Path:
        if self.shares_disk:
            return path
        with closing(DriverClient(self._address)) as driver:
            size, digest = wanted = driver.fingerprint(str(path))
        is_alike = may_have_copy and path.exists() and size_of(path) == size
        if is_alike and fingerprint(path, walk(path)) == wanted:
            return path
        if size > MAX_FETCH_BYTES:
            lack = "has another version of" if path.exists() else "cannot see"
            raise RungError(
                f"node {socket.gethostname()} {lack} {path}, and its {size:,} bytes are over the "
                f"{MAX_FETCH_BYTES:,} that Rung sends; put it at that path on every node"
            )
        name = f"{digest}-{re.sub(r'[^a-zA-Z0-9]', '', path.name)[-40:]}"
        self._cached.append(cached(name, lambda target: download(self._address, str(path), target)))
        return next(self._cached[-1].iterdir(), self._cached[-1])


class ProgramFiles:
    def __init__(self, program: Program, kept: Path, data: dict[str, Path], is_home: bool) -> None:
        self.program, self.kept, self.data = program, kept, list(data.values())
        is_home = (
            is_home and bool(program.root) and Path(program.root or "", program.workdir).is_dir()
        )
        self.original = Path(str(program.root)) if is_home else None
        """The user's own folder, if this node sees it."""
        self.workdir = (self.original or kept) / program.workdir
        self.stamps = {
            file.relative_to(kept): stamp(file)
            for folder, _, names in os.walk(kept)
            for name in names
            if not (file := Path(folder, name)).is_symlink()
        }
        self._moved = {
            value: str(here)
            for value, here in data.items()
            if here.exists()
            and here.resolve() != (self.workdir / Path(value).expanduser()).resolve()
        }

    def root(self) -> Path:
        """Where to run the code from: the user's own folder until they edit it, then the copy."""
        return self.kept if self.original is None or self.edited(CODE) else self.original

    def edited(self, suffixes: tuple[str, ...]) -> list[Path]:
        """The kept files of these kinds that have changed in the user's own folder."""
        if (original := self.original) is None:
            return []
        names = (name for name in self.stamps if name.suffix in suffixes)
        return [name for name in names if stamp(original / name) != self.stamps[name]]

    @cached_property
    def text(self) -> bytes:
        """All of the code, to look for what it mentions."""
        files = (self.kept / name for name in self.stamps if name.suffix in CODE)
        return b"\n".join(file.read_bytes() for file in files if file.stat().st_size < 2_000_000)

    @cached_property
    def uses_torch(self) -> bool:
        imports = re.search(rb"(import|from) +(torch|lightning|pytorch_lightning)\b", self.text)
        return self.program.trainable in BUILT_IN or bool(imports)

    def localize(self, value: Any) -> Any:
        """A copy of a config in which the paths of data lead to that data on this node."""
        if isinstance(value, dict):
            return {key: self.localize(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [self.localize(inner) for inner in value]
        return self._moved.get(value, value) if isinstance(value, str) else value


def download(address: Address, path: str, target: Path) -> None:
    """Fetches a file or folder of the driver's node into `target`."""
    with closing(DriverClient(address)) as driver:
        driver.call("download", path)
        receive_tree(driver.channel.socket, target)
