"""Parquet files in Hugging Face's layout: a column of image files and a column of labels."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rung_trainables.data.dataset import LABEL_COLUMNS, Dataset, Part, find_column, number_labels
from rung_trainables.data.decode import SIZE_SAMPLE, Encoded, Size, decode, usual_size
from rung_trainables.data.files import parts_of
from rung_trainables.errors import InputError

_IMAGE_COLUMNS = ("image", "img")
_ROUND_BYTES = 2**29  # of encoded images held in memory at once


def read_parquet(
    root: Path,
    files: Sequence[Path],
    columns: tuple[str | None, str | None],
    size: Size | None,
    scratch: Path,
) -> Dataset:
    """`columns` names the image and label columns, where they are not the usual ones."""
    image_names = (columns[0],) if columns[0] else _IMAGE_COLUMNS
    label_names = (columns[1],) if columns[1] else LABEL_COLUMNS
    sources: list[tuple[Path, Part, str]] = []
    values: list[Any] = []
    parts: list[Part] = []
    names: list[str] = []
    for file, part in sorted(parts_of(root, files).items(), key=lambda item: item[1]):
        table = open_parquet(file)
        found = table.schema_arrow.names
        label = find_column(found, "label_column", label_names, file)
        column, file_names = read_labels(table, label)
        names = names or file_names
        unlabelled = [row for row, value in enumerate(column, 1) if value is None]
        if part is Part.TEST and len(unlabelled) == len(column):
            continue
        if unlabelled:
            raise InputError(f"data: row {unlabelled[0]} of {file} has no label. Add or remove it.")
        sources.append((file, part, find_column(found, "image_column", image_names, file)))
        values += column
        parts += [part] * len(column)
    if Part.TRAIN not in parts:
        raise InputError(f"data: {root} has no training rows. Add a file named train.parquet.")

    def images() -> Iterator[Encoded]:
        for file, _, name in sources:
            yield from _images(file, name)

    labels, classes = (np.array(values), tuple(names)) if names else number_labels(values)
    size = size or usual_size(list(islice(images(), SIZE_SAMPLE)))
    inputs, keys = decode(_rounds(images()), len(labels), size, scratch)
    return Dataset(inputs, labels, np.array(parts), classes, keys)


def open_parquet(file: Path) -> pq.ParquetFile:
    """Opens the file, or names it in the error."""
    try:
        return pq.ParquetFile(file)
    except pa.ArrowInvalid as error:
        raise InputError(f"data: {file} is not readable Parquet ({error}) Replace it.") from None


def read_labels(table: pq.ParquetFile, column: str) -> tuple[list[Any], list[str]]:
    """A column's values, None where missing, and the class names in Hugging Face's metadata."""
    metadata = json.loads((table.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
    names = metadata.get("info", {}).get("features", {}).get(column, {}).get("names", [])
    values = table.read([column])[column].to_pylist()
    if names:  # the numbers index the names, and -1 stands for no label
        values = [value if value in range(len(names)) else None for value in values]
    return values, names


def _images(file: Path, column: str) -> Iterator[Encoded]:
    batches = open_parquet(file).iter_batches(1024, columns=[column])
    cells = (cell for batch in batches for cell in batch[column].to_pylist())
    for row, cell in enumerate(cells, 1):
        content = cell.get("bytes") or cell.get("path") if isinstance(cell, dict) else cell
        if not isinstance(content, bytes):
            content = file.parent / content if isinstance(content, str) else b""
        yield Encoded(f"row {row} of {file}", content)


def _rounds(images: Iterable[Encoded]) -> Iterator[list[Encoded]]:
    held: list[Encoded] = []
    held_bytes = 0
    for image in images:
        held.append(image)
        held_bytes += len(image.content) if isinstance(image.content, bytes) else 0
        if held_bytes > _ROUND_BYTES:
            yield held
            held, held_bytes = [], 0
    yield held
