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
_SAMPLE_ROWS = 200


def read_parquet(
    root: Path,
    files: Sequence[Path],
    columns: tuple[str | None, str | None],
    wanted: Wanted,
    scratch: Path,
) -> Dataset:
    """`columns` names the image and label columns, where they are not the usual ones."""
    sources, names = find_labels(root, files, columns[1])
    image_names = (columns[0],) if columns[0] else IMAGE_COLUMNS
    values, parts = flatten(sources)
    if set(names) >= set(values):
        numbers = {name: number for number, name in enumerate(names)}
        labels = np.array([numbers[value] for value in values]), tuple(names)
    else:
        check_spelling(sources)
        labels = number_labels(values)

    def images() -> Iterator[Encoded]:
        for source in sources:
            yield from read_images(Path(source.name), image_names)

    size = wanted.size_for(list(islice(images(), SIZE_SAMPLE)))
    return decode(lambda: _rounds(images()), labels, parts, size, wanted.levels, scratch)


def find_labels(
    root: Path, files: Sequence[Path], label_column: str | None
) -> tuple[list[Source], list[str]]:
    """The labels of each file that has any, and the class names in the metadata's order."""
    label_names = (label_column,) if label_column else LABEL_COLUMNS
    sources: list[Source] = []
    names: dict[str, None] = {}
    for file, part in sorted(parts_of(root, files).items(), key=lambda item: item[1]):
        table = open_parquet(file)
        found = table.schema_arrow.names
        if part is not Part.TRAIN and not match_column(found, label_names):
            continue
        label = find_column(found, "label_column", label_names, file)
        column, file_names = read_labels(table, label)
        names |= dict.fromkeys(map(cell_text, file_names))
        source = Source(str(file), part, list(map(cell_text, column)), partial(_place, file))
        if "" in source.values and (part is Part.TRAIN or any(source.values)):
            raise no_label(source, [""])
        if any(isinstance(value, list | dict) for value in column):
            raise InputError(
                f"label_column: {label!r} of {file} holds lists or mappings, but each image "
                "should have one class. Name another column, or flatten this one."
            )
        sources += [source] if any(source.values) else []
    return labelled(sources, root, are_names=bool(names)), list(names)


def sample_rows(file: Path) -> list[dict[str, Any]]:
    """Rows from all through the file, in which sorted labels would be alike at the start."""
    table = open_parquet(file)
    step = 1 + table.metadata.num_rows // _SAMPLE_ROWS
    return [row for batch in table.iter_batches(1024) for row in batch[::step].to_pylist()]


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


def read_images(file: Path, names: Sequence[str]) -> Iterator[Encoded]:
    """A column of image files, or of their paths from the table's folder."""
    table = open_parquet(file)
    column = find_column(table.schema_arrow.names, "image_column", names, file)
    batches = table.iter_batches(1024, columns=[column])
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
