"""The one form that all data takes once it is read."""

from __future__ import annotations

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rung_trainables.data.levels import Levels
from rung_trainables.errors import InputError

Indices = NDArray[np.int64]

LABEL_COLUMNS = ("label", "labels", "fine_label", "class", "target", "category")


class NoColumnError(InputError):
    """A table lacks a column that was asked for."""


class Part(IntEnum):
    """The split that the data itself puts a row in."""

    TRAIN = 0
    VAL = 1
    TEST = 2


_PART_NAMES = {
    **dict.fromkeys(("train", "training"), Part.TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "dev"), Part.VAL),
    **dict.fromkeys(("test", "testing"), Part.TEST),
}


@dataclass(frozen=True, eq=False)
class Dataset:
    """The rows of every split. It is shared between trials, so nothing may change it."""

    inputs: NDArray[Any]
    labels: Indices
    parts: Indices
    classes: tuple[str, ...]
    keys: Indices
    """Equal for rows of equal content, in any version of the data and at any `image_size`."""
    levels: Levels = field(default_factory=dict)
    """The scale of images that had over 8 bits."""


def content_keys(rows: Iterable[bytes]) -> Indices:
    """A 64-bit hash of each row."""
    return np.frombuffer(b"".join(hashlib.sha256(row).digest()[:8] for row in rows), "<i8")


def file_key(file: Path) -> int:
    """What `content_keys` gives for the file's bytes, without holding them."""
    with file.open("rb") as stream:
        head = hashlib.file_digest(stream, "sha256").digest()[:8]
    return int.from_bytes(head, "little", signed=True)


def part_named(name: str) -> Part | None:
    """The split that a name such as `x_test` or `train-00000-of-00005.parquet` mentions last."""
    words = re.findall(r"[a-z]+", name.lower())
    return next((_PART_NAMES[word] for word in reversed(words) if word in _PART_NAMES), None)


def is_part_name(name: str) -> bool:
    """Whether the name is that of a split and nothing more."""
    return name.lower() in _PART_NAMES


def match_column(columns: Sequence[str], wanted: Sequence[str]) -> str | None:
    """The column with the first of the wanted names that occurs, whatever its case and spacing."""
    by_key = {_column_key(column): column for column in reversed(columns)}
    return next((by_key[key] for key in map(_column_key, wanted) if key in by_key), None)


def find_column(columns: Sequence[str], field: str, wanted: Sequence[str], source: object) -> str:
    """Like `match_column`, but raises an error that names the parameter `field`."""
    column = match_column(columns, wanted)
    if column is None:
        raise NoColumnError(
            f"{field}: {source} has no column {' or '.join(map(repr, wanted))}. "
            f"Set {field} to one of: {', '.join(repr(name[:60]) for name in columns[:50])}."
        )
    if columns.count(column) > 1:
        raise InputError(f"{field}: {source} has two columns named {column!r}. Rename one.")
    return column


def _column_key(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFC", name).strip().casefold())
