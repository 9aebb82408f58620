"""The output of a network's frozen part on disk: each row is computed once on a node.

One sparse file holds a row's shape, a byte for each row that says whether it is there, and the
values. Workers that need the same rows share out the work, by locking a byte for each batch.
"""

from __future__ import annotations

import fcntl
import os
import shutil
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rung_trainables.data.cache import cache_home
from rung_trainables.data.dataset import Indices
from rung_trainables.data.files import digest
from rung_trainables.data.ragged import Ragged

MAX_BYTES = 20_000_000_000  # of all the files; the least recently used go first

_FORMAT = 1
_HEADER = 64  # bytes: the row's dimensions, then zeros
_ROWS_AT_ONCE = 32


class Computing(NamedTuple):
    """How to compute rows. Those of like `lengths` are computed together, which spares padding."""

    compute: Callable[[Indices], NDArray[np.float32]]
    lengths: Indices | None


class Features:
    """Computed rows, which `key` names by content. `prepare` is called only if some are missing.

    With `lengths`, rows are computed as [N, T, ...], and only that many places of each are kept.
    """

    def __init__(
        self,
        key: object,
        count: int,
        prepare: Callable[[], Computing],
        lengths: Indices | None = None,
    ) -> None:
        self.lengths, self._count, self._prepare = lengths, count, prepare
        self._file = _path(key)
        self._descriptor = os.open(self._file, os.O_RDWR | os.O_CREAT, 0o600)
        weakref.finalize(self, os.close, self._descriptor)
        os.utime(self._descriptor)
        self._starts = np.append(0, np.cumsum(np.ones(count, int) if lengths is None else lengths))
        self._offset = _HEADER * (2 + count // _HEADER)
        self._values: Any = None
        self._is_there = np.zeros(count, bool)

    def __getitem__(self, rows: Indices) -> NDArray[np.float32]:
        """Computes the rows that are not there yet. Ragged ones are padded with zeros."""
        self.fill(rows)
        if self._values is None:
            dims = np.frombuffer(os.pread(self._descriptor, _HEADER, 0), np.int64)
            shape = (self._starts[-1], *dims[dims > 0])
            with os.fdopen(self._descriptor, "rb", closefd=False) as file:
                values = np.asarray(np.memmap(file, np.float32, "r", self._offset, shape))
            self._values = values if self.lengths is None else Ragged(values, self.lengths, 0)
        return np.asarray(self._values[rows])

    def fill(self, rows: Indices) -> None:
        """Returns once these rows are there, whoever computed them."""
        if self._is_there[rows].all() or self._read_marks()[rows].all():
            return
        compute, lengths = self._prepare()
        rows = np.sort(rows)
        rows = rows if lengths is None else rows[np.argsort(lengths[rows], kind="stable")]
        batches = np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))
        for wait in (fcntl.LOCK_NB, 0):  # First leave to the others what they have begun.
            for batch in batches:
                try:
                    fcntl.lockf(self._descriptor, fcntl.LOCK_EX | wait, 1, int(batch[0]))
                except (BlockingIOError, PermissionError):
                    continue
                try:
                    if len(missing := batch[~self._read_marks()[batch]]):
                        self._write(missing, compute(missing))
                finally:
                    fcntl.lockf(self._descriptor, fcntl.LOCK_UN, 1, int(batch[0]))

    def _read_marks(self) -> NDArray[np.bool_]:
        marks = os.pread(self._descriptor, self._count, _HEADER)
        self._is_there = np.frombuffer(marks.ljust(self._count, b"\0"), bool)
        return self._is_there

    def _write(self, rows: Indices, values: NDArray[np.float32]) -> None:
        """A row is marked only once its values are on the disk, so a crash leaves no half row."""
        values = values[:, None] if self.lengths is None else values
        step = values[0, 0].nbytes
        size = self._offset + int(self._starts[-1]) * step
        if os.fstat(self._descriptor).st_size < size:
            _make_room(size, keep=self._file)
            os.ftruncate(self._descriptor, size)
        with os.fdopen(self._descriptor, "r+b", closefd=False) as file:
            file.seek(0)
            file.write(np.array(values.shape[2:], np.int64).tobytes())
            for row, value in zip(rows, values, strict=True):
                start, end = self._starts[row : row + 2]
                file.seek(self._offset + int(start) * step)
                file.write(value[: end - start].tobytes())
        os.fdatasync(self._descriptor)
        for row in rows:
            os.pwrite(self._descriptor, b"\1", _HEADER + int(row))


def has_room(key: object, size: int) -> bool:
    """Whether features of this many bytes should be kept."""
    file = _path(key)
    return size <= MAX_BYTES and (file.exists() or size < shutil.disk_usage(file.parent).free / 2)


def _path(key: object) -> Path:
    (folder := cache_home() / "features").mkdir(parents=True, exist_ok=True)
    return folder / digest((_FORMAT, key))


def _make_room(size: int, keep: Path) -> None:
    """A worker that has a removed file open goes on using it."""
    others = []
    for file in set(keep.parent.iterdir()) - {keep}:
        with suppress(FileNotFoundError):
            others.append((file.stat().st_mtime, file.stat().st_size, file))
    for _, taken, file in sorted(others, reverse=True):
        size += taken
        if size > MAX_BYTES:
            file.unlink(missing_ok=True)
