"""Parquet files in Hugging Face's layout: a column of image files and a column of labels."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rung_trainables.data.dataset import LABEL_COLUMNS, Dataset, Part, find_column, match_column
from rung_trainables.data.decode import SIZE_SAMPLE, Wanted, decode
from rung_trainables.data.files import parts_of
from rung_trainables.data.image_file import Encoded
from rung_trainables.data.labels import (
    Source,
    cell_text,
    check_spelling,
    flatten,
    labelled,
    no_label,
    number_labels,
)
from rung_trainables.errors import InputError

IMAGE_COLUMNS = ("image", "img")
_ROUND_BYTES = 2**29  # of encoded images held in memory at once


def read_parquet(
    root: Path,
    files: Sequence[Path],
    columns: tuple[str | None, str | None],
    wanted: Wanted,
    scratch: Path,
) -> Dataset:
    """`columns` names the image and label columns, where they are not the usual ones."""
    image_names = (columns[0],) if columns[0] else IMAGE_COLUMNS
    label_names = (columns[1],) if columns[1] else LABEL_COLUMNS
    sources: list[Source] = []
    image_columns: dict[str, str] = {}
    names: dict[str, None] = {}  # in the order of the metadata, which may differ between files
    for file, part in sorted(parts_of(root, files).items(), key=lambda item: item[1]):
        table = open_parquet(file)
        found = table.schema_arrow.names
        if part is not Part.TRAIN and not match_column(found, label_names):
            continue
        label = find_column(found, "label_column", label_names, file)
        column, file_names = read_labels(table, label)
        names |= dict.fromkeys(file_names)
        source = Source(str(file), part, list(map(cell_text, column)), partial(_place, file))
        if "" in source.values and (part is Part.TRAIN or any(source.values)):
            raise no_label(source, [""])
        if any(isinstance(value, list | dict) for value in column):
            raise InputError(
                f"label_column: {label!r} of {file} holds lists or mappings, but each image "
                "should have one class. Name another column, or flatten this one."
            )
        if any(source.values):
            image_columns[source.name] = find_column(found, "image_column", image_names, file)
            sources.append(source)
    sources = labelled(sources, root, are_names=bool(names))
    values, parts = flatten(sources)
    if names and names.keys() >= set(values):
        numbers = {name: number for number, name in enumerate(names)}
        labels = np.array([numbers[value] for value in values]), tuple(names)
    else:
        check_spelling(sources)
        labels = number_labels(values)

    def images() -> Iterator[Encoded]:
        for source in sources:
            yield from read_images(Path(source.name), image_columns[source.name])

    size = wanted.size_for(list(islice(images(), SIZE_SAMPLE)))
    return decode(lambda: _rounds(images()), labels, parts, size, wanted.levels, scratch)


def open_parquet(file: Path) -> pq.ParquetFile:
    """Opens the file, or names it in the error."""
    try:
        return pq.ParquetFile(file)
    except pa.ArrowInvalid as error:
        raise InputError(f"data: {file} is not readable Parquet ({error}) Replace it.") from None


def read_labels(table: pq.ParquetFile, column: str) -> tuple[list[Any], list[str]]:
    """A column's labels, None where missing, and the class names in Hugging Face's metadata."""
    metadata = json.loads((table.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
    names = metadata.get("info", {}).get("features", {}).get(column, {}).get("names", [])
    names = [n if names.count(n) == 1 else f"{n} ({place})" for place, n in enumerate(names)]
    values = table.read([column])[column].to_pylist()
    if not names or any(isinstance(value, str | list) for value in values):
        return values, []
    # The numbers index the names, and -1 stands for no label.
    return [names[int(value)] if value in range(len(names)) else None for value in values], names


def read_images(file: Path, column: str) -> Iterator[Encoded]:
    """A column of image files, or of their paths from the table's folder."""
    batches = open_parquet(file).iter_batches(1024, columns=[column])
    cells = (cell for batch in batches for cell in batch[column].to_pylist())
    for row, cell in enumerate(cells):
        content = cell.get("bytes") or cell.get("path") if isinstance(cell, dict) else cell
        if not isinstance(content, bytes):
            content = file.parent / content if isinstance(content, str) else b""
        yield Encoded(_place(file, row), content)


def _place(file: Path, row: int) -> str:
    return f"row {row + 1} of {file}"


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
