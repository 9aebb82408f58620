"""From the `data` parameter to texts and labels, read once in each process."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from rung_trainables.data.dataset import Indices, Part
from rung_trainables.data.files import fingerprint, list_files, parts_of
from rung_trainables.data.labels import Source, flatten, labelled, number_labels
from rung_trainables.data.tables import TABLE_ENDINGS, Columns, UnlabelledError, read_table
from rung_trainables.errors import InputError
from rung_trainables.settings import TextSettings

log = logging.getLogger(__name__)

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
    sources, texts = [], {}
    for file, part in parts_of(root, files).items():
        try:
            rows = read_table(file, columns)
        except UnlabelledError:
            if part is Part.TRAIN:
                raise
            log.warning("%s has no labels, and is left out.", file)
            continue
        texts[str(file)] = found = [text for text, _ in rows]
        place = partial(_place, file, found)
        sources += [Source(str(file), part, [label for _, label in rows], place)] if rows else []
    if not sources:
        raise InputError(
            f"data: {root} has no rows with a text. Add texts and labels below the header."
        )
    sources = labelled(sources, root)
    values, parts = flatten(sources)
    labels, classes = number_labels(values)
    corpus = Corpus([text for s in sources for text in texts[s.name]], labels, parts, classes)
    _check_classes(root, corpus)
    return corpus


def _place(file: Path, texts: list[str], row: int) -> str:
    return f"the row {texts[row][:60]!r} of {file}"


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
