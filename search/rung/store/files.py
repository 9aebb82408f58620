"""A folder's contents as a value, which is how checkpoints travel."""

import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

Files = Mapping[str, bytes]
"""Contents by relative path."""


def walk(path: Path) -> Iterator[Path]:
    """Every file at or under `path`."""
    if path.is_file():
        yield path
    for folder, _, names in os.walk(path, followlinks=True):
        yield from (file for name in sorted(names) if (file := Path(folder, name)).is_file())


def size_of(path: Path) -> int:
    return sum(file.stat().st_size for file in walk(path))


def read_files(folder: Path) -> Files:
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in walk(folder)}


def write_files(folder: Path, files: Files) -> None:
    """Fills a new folder, and returns once its contents are on the disk."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())


def remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
