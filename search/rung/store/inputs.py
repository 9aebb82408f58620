"""Makes sure that all trials of a search read one version of its data."""

import json
import os
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from rung.errors import RungError
from rung.spec.model import BUILT_IN
from rung.store.files import fingerprint, stamp, walk, write_atomically
from rung.store.folder import SearchFolder
from rung.store.program import Program

_DATA = (".csv", ".tsv", ".txt", ".jsonl", ".parquet", ".arrow", ".npy", ".npz", ".h5", ".hdf5")
MOST_WATCHED = 500


class InputChanged(RungError):
    pass


class Inputs:
    """Watches the data that parameters name, and the files that trials are seen to read."""

    def __init__(self, folder: SearchFolder, programs: Iterable[Program]) -> None:
        self._folder, self._turn = folder, threading.Lock()
        self._digests: dict[str, str] = {}
        with suppress(OSError, ValueError):
            stored = json.loads(folder.inputs.read_bytes())
            self._digests = {os.path.normpath(folder.path / k): v for k, v in stored.items()}
        self._stamps: dict[str, object] = {}
        # A folder that the user's code is given may well be for its output.
        self._named = [
            path
            for program in programs
            for path in program.data.values()
            if program.trainable in BUILT_IN or path.endswith(_DATA)
        ]

    def check(self, read: Iterable[str] = ()) -> None:
        """Raises InputChanged. A file that is away for now, or that trials write, is no change."""
        with self._turn:
            known = len(self._digests)
            for name in dict.fromkeys([*self._named, *self._digests, *read]):
                if name in self._digests or len(self._digests) < MOST_WATCHED:
                    with suppress(OSError):
                        self._check(name)
            if len(self._digests) > known:
                stored = {
                    os.path.relpath(k, self._folder.path): v for k, v in self._digests.items()
                }
                write_atomically(self._folder.inputs, json.dumps(stored))

    def _check(self, name: str) -> None:
        path = Path(name)
        files = [f for f in walk(path) if not any(p[0] == "." for p in f.relative_to(path).parts)]
        files = [file for file in files if not file.name.startswith("mlflow.db")]
        stamps = [(file, stamp(file)) for file in files]
        if not files or self._stamps.get(name) == stamps:
            return
        digest = fingerprint(path, files)[1]
        is_same = self._digests.setdefault(name, digest) == digest
        if not is_same and name not in self._folder.written_files():
            search = self._folder.path.name
            raise InputChanged(
                f"{name} has changed since the search began, so later trials could not be compared "
                f"with earlier ones. Put it back and resume, or start a new search with "
                f"`learn_from: {search}`. `rung resume {search} --as-recorded` ignores the change."
            )
        self._stamps[name] = stamps
