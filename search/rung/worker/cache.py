"""What a node keeps between searches: fetched code and data, and installed packages."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from rung.store.files import remove

UNUSED_DAYS = 14


def cached(name: str, fill: Callable[[Path], None]) -> Path:
    """The folder of this name. One worker fills it, in place, while the others wait."""
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "rung", "node")
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = root / name
    with FileLock(folder.with_suffix(".lock")):
        if not (folder.exists() and _mark(folder).exists()):
            _evict(root)
            _mark(folder).unlink(missing_ok=True)
            remove(folder)
            fill(folder)
        note_use(folder)
    return folder


def note_use(folder: Path) -> None:
    _mark(folder).touch()


def _mark(folder: Path) -> Path:
    """Exists once the folder is whole, and dates from its last use."""
    return folder.with_suffix(".used")


def _evict(root: Path) -> None:
    for mark in root.glob("*.used"):
        with suppress(OSError), FileLock(mark.with_suffix(".lock"), timeout=0):
            if time.time() - mark.stat().st_mtime > UNUSED_DAYS * 86400:
                mark.unlink()
                remove(mark.with_suffix(""))
