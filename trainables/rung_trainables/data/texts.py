"""From the `data` parameter to texts and labels, read once in each process."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from rung_trainables.data.dataset import Indices, Part, number_labels
from rung_trainables.data.files import fingerprint, list_files, parts_of
from rung_trainables.data.tables import TABLE_ENDINGS, Columns, read_table
from rung_trainables.settings import TextSettings


@dataclass(frozen=True, eq=False)
class Corpus:
    """The rows of every split. It is shared between trials, so nothing may change it."""

    texts: list[str]
    labels: Indices
    parts: Indices
    classes: tuple[str, ...]


def load_texts(settings: TextSettings) -> Corpus:
    """Reads one table, or a folder of tables named after their splits."""
    root = Path(settings.data).expanduser().resolve()
    files = list_files(root, TABLE_ENDINGS)
    if not files:
        raise ValueError(
            f"data: {settings.data!r} should be a table ({', '.join(TABLE_ENDINGS)}) or a folder "
            f"of them, but there is none at {root}. Paths start at the spec's folder."
        )
    columns = Columns.named(settings.text_column, settings.label_column)
    return _read(root, tuple(files), columns, fingerprint(files))


@lru_cache(maxsize=1)
def _read(root: Path, files: tuple[Path, ...], columns: Columns, _version: str) -> Corpus:
    rows = [
        (text, label, part)
        for file, part in parts_of(root, files).items()
        for text, label in read_table(file, columns, may_be_unlabelled=part is Part.TEST)
    ]
    if not rows:
        raise ValueError(f"data: {root} has no rows. Add texts and labels below the header.")
    texts, values, parts = zip(*rows, strict=True)
    labels, classes = number_labels(values)
    if len(classes) > max(len(rows) // 2, 2):
        raise ValueError(
            f"label_column: the {len(rows)} rows of {root} have {len(classes)} different labels, "
            f"such as {classes[0][:60]!r}, but classes should repeat. Name the column of classes."
        )
    return Corpus(list(texts), labels, np.array(parts), classes)
