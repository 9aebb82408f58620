"""From the `data` parameter to texts and labels, read once in each process."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from rung_trainables.data.dataset import Indices, Part, number_labels
from rung_trainables.data.files import fingerprint, list_files, parts_of
from rung_trainables.data.tables import TABLE_ENDINGS, Columns, UnlabelledError, read_table
from rung_trainables.errors import InputError
from rung_trainables.settings import TextSettings

_COMMON = 10  # rows of one class


@dataclass(frozen=True, eq=False)
class Corpus:
    """The rows of every split. It is shared between trials, so nothing may change it."""

    texts: list[str]
    labels: Indices
    parts: Indices
    classes: tuple[str, ...]


def load_texts(settings: TextSettings) -> Corpus:
    """Reads one table, or a folder of tables named after their splits."""
    root = settings.data_path()
    if not (root and (files := list_files(root, TABLE_ENDINGS))):
        raise InputError(f"data: {root} holds no table. Add one as {', '.join(TABLE_ENDINGS)}.")
    columns = Columns.named(settings.text_column, settings.label_column)
    return _read(root, tuple(files), columns, fingerprint(files))


@lru_cache(maxsize=1)
def _read(root: Path, files: tuple[Path, ...], columns: Columns, _version: str) -> Corpus:
    rows = []
    for file, part in parts_of(root, files).items():
        try:
            rows += [(text, label, part) for text, label in read_table(file, columns)]
        except UnlabelledError:
            if part is not Part.TEST:
                raise
    if not rows:
        raise InputError(
            f"data: {root} has no rows with a text. Add texts and labels below the header."
        )
    texts, values, parts = zip(*rows, strict=True)
    labels, classes = number_labels(values)
    corpus = Corpus(list(texts), labels, np.array(parts), classes)
    _check_classes(root, corpus)
    return corpus


def _check_classes(root: Path, corpus: Corpus) -> None:
    """Refuses labels that are no classes: a column of ids, or a lone row of totals or units."""
    counts = np.bincount(corpus.labels)
    if len(counts) > max(len(corpus.texts) // 2, 2):
        raise InputError(
            f"label_column: the {len(corpus.texts)} rows of {root} have {len(counts)} different "
            f"labels, such as {corpus.classes[0][:60]!r}. Name a column of classes."
        )
    rare = np.flatnonzero(counts < _COMMON)
    if len(counts) > 2 and counts[rare].sum() == 1:
        text = corpus.texts[int((corpus.labels == rare[0]).argmax())]
        raise InputError(
            f"data: in {root} only the row {text[:60]!r} has the label "
            f"{corpus.classes[rare[0]]!r}, like a total or a typing error. Correct or remove it."
        )
