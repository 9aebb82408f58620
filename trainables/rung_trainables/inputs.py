"""Reads files into what an exported model takes. Imports no torch."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from rung_trainables.data.arrays import read_npz_images
from rung_trainables.data.dataset import NoColumnError
from rung_trainables.data.delimited import read_lines
from rung_trainables.data.files import list_files
from rung_trainables.data.images import list_images
from rung_trainables.data.parquet import IMAGE_COLUMNS, read_images
from rung_trainables.data.tables import TABLE_ENDINGS, TEXT_COLUMNS, Columns, read_rows
from rung_trainables.errors import InputError

Named = tuple[str, Any]


def read_inputs(
    kind: str, paths: Iterable[Path], column: str | None = None
) -> tuple[list[str], list[Any]]:
    """A name for each image or text in these files and folders, and the model's input for it.

    `column` is the `image_column` or `text_column` that the model was trained on. Image files are
    given as paths, so that the model decodes only a few at a time.
    """
    found: list[Named] = []
    for path in paths:
        if not path.exists():
            raise InputError(f"There is nothing at {path}. Name a file or a folder.")
        files = list_images(path) if kind == "image" else list_files(path, {*TABLE_ENDINGS, ".txt"})
        read = _images if kind == "image" else _texts
        if not (rows := [row for file in files for row in read(file, [column] if column else [])]):
            raise InputError(f"{path} holds no {kind}s, which are what this model classifies.")
        found += rows
    return [name for name, _ in found], [value for _, value in found]


def _images(file: Path, columns: Sequence[str]) -> Iterator[Named]:
    if file.suffix.lower() == ".parquet":
        yield from read_images(file, [*columns, *IMAGE_COLUMNS])
    elif file.suffix.lower() == ".npz":
        for key, images in read_npz_images(file).items():
            yield from ((f"{key}[{row}] of {file}", image) for row, image in enumerate(images))
    else:
        yield str(file), file


def _texts(file: Path, columns: Sequence[str]) -> Iterator[Named]:
    """A row whose text is empty is kept, so that the results line up with the table."""
    if file.suffix.lower() == ".txt":
        lines = ((number, line.strip()) for number, line in enumerate(read_lines(file), 1))
        yield from ((f"line {number} of {file}", line) for number, line in lines if line)
        return
    if file.suffix.lower() not in TABLE_ENDINGS:
        raise InputError(
            f"{file} is no table, and this model classifies texts. "
            f"Give them as {', '.join(TABLE_ENDINGS)}, or one on each line of a .txt file."
        )
    try:
        for place, text, _ in read_rows(file, Columns((*columns, *TEXT_COLUMNS), ())):
            yield f"{place} of {file}", text
    except NoColumnError:
        raise InputError(
            f"{file} has no column {(*columns, *TEXT_COLUMNS)[0]!r}. Put that name above the texts."
        ) from None
