"""Shows a trial the project's files as they were when its search began."""

import builtins
import io
import os
import sys
import time
from pathlib import Path
from typing import Any

from rung.store.files import stamp
from rung.store.folder import SearchFolder
from rung.worker.code import is_own
from rung.worker.node_files import ProgramFiles

MOST_NOTED = 50
_OPEN = builtins.open


class FrozenFiles:
    """Reading a kept file that has since been edited gives the kept copy.

    Other files that the trial reads in the project or its data are noted, for the driver to watch.
    A file that any trial wrote, or that changed during this trial, is left as it is.
    """

    def __init__(self, files: ProgramFiles, search: SearchFolder) -> None:
        self._files, self._search = files, search
        places = filter(None, [files.original, *files.data])
        self._places = tuple(f"{place}{os.sep}" for place in places)
        self._began = time.time_ns()
        self._read: set[str] = set()
        self._written: set[str] = set()

    def install(self) -> None:
        builtins.open = io.open = self._open

    def take_noted(self, modules: list[str]) -> list[str]:
        """With the files of those `modules` that are the user's own, but not kept."""
        files = (getattr(sys.modules.get(name), "__dict__", {}).get("__file__") for name in modules)
        own = (Path(file) for file in files if isinstance(file, str) and is_own(file))
        places = (self._files.kept, self._files.original or self._files.kept)
        kept = {
            place / name for place in places for name in self._files.stamps if name.suffix == ".py"
        }
        noted, self._read = self._read - self._written, set()
        return [*noted, *(str(file) for file in own if file not in kept)]

    def _open(self, file: Any, mode: str = "r", *arguments: Any, **keywords: Any) -> Any:
        if isinstance(file, str | os.PathLike) and isinstance(path := os.fspath(file), str):
            path = os.path.abspath(path)  # noqa: PTH100
            if f"{path}{os.sep}".startswith(self._places) and f"{os.sep}.rung{os.sep}" not in path:
                if set(mode) & set("wax+"):
                    self._note_written(path)
                elif copy := self._for_reading(Path(path)):
                    file = copy
        return _OPEN(file, mode, *arguments, **keywords)

    def _for_reading(self, path: Path) -> Path | None:
        original = self._files.original
        name = path.relative_to(original) if original and path.is_relative_to(original) else None
        is_kept = name in self._files.stamps
        if not is_kept and len(self._read) >= MOST_NOTED:
            return None
        if name and is_kept and stamp(path) == self._files.stamps[name]:
            return None
        if path.exists() and path.stat().st_ctime_ns > self._began - 10_000_000:
            return None
        if str(path) in self._written or str(path) in self._search.written_files():
            return None
        if not is_kept and path.is_file():
            self._read.add(str(path))
        return self._files.kept / name if name and is_kept else None

    def _note_written(self, path: str) -> None:
        if path not in self._written and len(self._written) < 20 * MOST_NOTED:
            self._written.add(path)
            self._search.note_written(path)
