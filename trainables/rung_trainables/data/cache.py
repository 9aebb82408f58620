"""Decoded images on disk: written once on each node, and memory-mapped by every worker."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import numpy as np
from filelock import FileLock

from rung_trainables.data.dataset import Dataset
from rung_trainables.data.files import digest

DECODING = 4  # Raise it whenever the same files would give other pixels or rows.


def cache_home() -> Path:
    """Where downloads and decoded data are kept."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rung"


def cached(source: object, version: str, read: Callable[[Path], Dataset]) -> Dataset:
    """What `read(scratch_folder)` returns for this version of a source. Older versions go."""
    home = cache_home() / "images" / digest((DECODING, source))
    folder = home / version
    home.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(home.with_suffix(".lock")):
        if not folder.exists():
            shutil.rmtree(home, ignore_errors=True)
            scratch = home / "unfinished"
            scratch.mkdir(parents=True)
            try:
                _save(read(scratch), scratch)
                scratch.rename(folder)
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
        return _open(folder)


def _save(dataset: Dataset, folder: Path) -> None:
    """Images that `read` mapped to a file in the folder are moved into place, not copied."""
    if isinstance(dataset.inputs, np.memmap) and dataset.inputs.filename:
        dataset.inputs.flush()
        Path(dataset.inputs.filename).rename(folder / "inputs.npy")
    else:
        np.save(folder / "inputs.npy", np.ascontiguousarray(dataset.inputs))
    rows = {name: vars(dataset)[name] for name in ("labels", "parts", "classes", "keys")}
    np.savez(folder / "rows.npz", levels=json.dumps(dataset.levels), **rows)


@lru_cache(maxsize=2)
def _open(folder: Path) -> Dataset:
    inputs = np.asarray(np.load(folder / "inputs.npy", mmap_mode="r"))
    with np.load(folder / "rows.npz") as rows:
        classes, levels = tuple(rows["classes"].tolist()), json.loads(rows["levels"].item())
        return Dataset(inputs, rows["labels"], rows["parts"], classes, rows["keys"], levels)
