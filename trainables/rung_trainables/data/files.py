"""Finds the files behind `data`, and tells when they have changed."""

from __future__ import annotations

import hashlib
import logging
import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NoReturn

from rung_trainables.data.dataset import Part, part_named
from rung_trainables.errors import InputError

log = logging.getLogger(__name__)

_HIDDEN = (".", "__", "@eaDir", "lost+found")  # folders that systems and tools make


def list_files(root: Path, endings: Collection[str]) -> list[Path]:
    """`root` itself, or the files below it with these endings, in a fixed order."""
    if root.is_file():
        return [root]
    found = []
    for folder, subfolders, names in os.walk(root, onerror=_refuse_unreadable, followlinks=True):
        subfolders[:] = [name for name in subfolders if not name.startswith(_HIDDEN)]
        found += [Path(folder, name) for name in names if not name.startswith((".", "~$"))]
    return sorted((file for file in found if file.suffix.lower() in endings), key=str)


def _refuse_unreadable(error: OSError) -> NoReturn:
    raise InputError(f"data: {error.filename} cannot be read ({error.strerror}). Fix or move it.")


def parts_of(root: Path, files: Sequence[Path]) -> dict[Path, Part]:
    """Each table's split, from its name or folder. With no such names, all is training data."""
    named = {file: part_named(str(file.relative_to(root))) for file in files}
    parts = {file: part for file, part in named.items() if part is not None}
    for file in named.keys() - parts.keys() if parts else ():
        log.warning("%s is left out, as its name has none of train, val and test.", file)
    return parts or dict.fromkeys(files, Part.TRAIN)


def fingerprint(files: Sequence[Path]) -> str:
    """Changes when a file is added, removed, renamed or written."""
    try:
        stats = [(file, file.stat()) for file in files]
    except OSError as error:  # a link that leads nowhere
        _refuse_unreadable(error)
    # Unpacking an archive sets the time of modification, but nothing can set the time of change.
    return digest([(str(file), stat.st_size, stat.st_ctime_ns) for file, stat in stats])


def digest(value: object) -> str:
    """A short name for a value made of strings and numbers."""
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]
