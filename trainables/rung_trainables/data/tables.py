"""Texts and labels from CSV, TSV, JSON Lines or Parquet."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rung_trainables.data.dataset import LABEL_COLUMNS, NoColumnError, find_column, match_column
from rung_trainables.data.delimited import (
    MAX_CHARACTERS,
    find_header,
    read_lines,
    read_records,
    too_long,
)
from rung_trainables.data.labels import BLANKS, cell_text
from rung_trainables.errors import InputError

TABLE_ENDINGS = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet")
TEXT_COLUMNS = ("text", "sentence", "content", "review", "message")
_SAMPLE_ROWS = 2000

Sample = dict[str, list[Any]]  # some of each column's cells
Row = tuple[str, Any, Any]  # where it is, its text and its label


class UnlabelledError(InputError):
    """A table has no labels at all, as the test splits of competitions do."""


class Columns(NamedTuple):
    """The names that the text and label columns may have. With no `label`, none is read."""

    text: Sequence[str]
    label: Sequence[str]

    @classmethod
    def named(cls, text: str | None, label: str | None) -> Columns:
        """The given names, or the usual ones."""
        return cls((text,) if text else TEXT_COLUMNS, (label,) if label else LABEL_COLUMNS)

    def count_in(self, header: Sequence[str]) -> int:
        """How many of the two columns a header has."""
        return sum(match_column(header, wanted) is not None for wanted in self)

    def find(self, header: Sequence[str], file: Path) -> tuple[str, str | None]:
        """The two names as this header spells them."""
        text = find_column(header, "text_column", self.text, file)
        if not self.label:
            return text, None
        try:
            return text, find_column(header, "label_column", self.label, file)
        except NoColumnError as error:
            raise UnlabelledError(error) from None


def read_table(file: Path, columns: Columns) -> list[tuple[str, str]]:
    """The text and label of each row that has a text."""
    rows = [row for row in read_rows(file, columns) if row[1]]
    if unlabelled := [(place, label) for place, _, label in rows if label in BLANKS]:
        place, label = unlabelled[0]
        raise (UnlabelledError if len(unlabelled) == len(rows) else InputError)(
            f"data: {place} of {file} has a text but no label ({len(unlabelled)} in all). "
            + (f"If {label!r} is a class, rename it. " if label else "")
            + "Give it a label, or remove it."
        )
    return [(text, label) for _, text, label in rows]


def read_rows(file: Path, columns: Columns) -> Iterator[tuple[str, str, str]]:
    """Where each row is, its text and its label."""
    readers = {".parquet": _parquet_rows, ".jsonl": _json_rows, ".ndjson": _json_rows}
    for place, text, label in readers.get(file.suffix.lower(), _csv_rows)(file, columns):
        if isinstance(text, list | dict) or isinstance(label, list | dict):
            raise InputError(
                f"data: {place} of {file} has a list or mapping as its text or label, which should "
                "each be a single value. Name other columns, or flatten these."
            )
        if isinstance(text, str | bytes) and len(text) > MAX_CHARACTERS:
            raise too_long(f"{place} of {file}")
        yield place, cell_text(text), cell_text(label)


def sample_table(file: Path) -> Sample:
    """Rows from all through a table whose columns are not known."""
    rows: list[dict[str, Any]] = []
    if file.suffix.lower() == ".parquet":
        from rung_trainables.data.parquet import sample_rows  # only these need pyarrow

        rows = sample_rows(file)
    elif file.suffix.lower() in (".jsonl", ".ndjson"):
        rows = list(_json_records(file).values())
    elif header := find_header(file, Columns.named(None, None).count_in):
        records = read_records(file, header, 0, None)
        rows = [dict(zip(header.record.cells, row.cells, strict=False)) for row in records]
    rows = rows[:: 1 + len(rows) // _SAMPLE_ROWS]
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: [row.get(name) for row in rows] for name in names}


def _csv_rows(file: Path, columns: Columns) -> Iterator[Row]:
    if header := find_header(file, columns.count_in):
        names = header.record.cells
        text_name, label_name = columns.find(names, file)
        text, label = names.index(text_name), names.index(label_name) if label_name else None
        for line, _, cells in read_records(file, header, text, label):
            yield f"line {line}", cells[text], None if label is None else cells[label]


def _json_records(file: Path) -> dict[str, dict[str, Any]]:
    """Each object, by where it is."""
    records = {}
    for line, content in enumerate(read_lines(file), 1):
        if content.strip():
            try:
                record = json.loads(content)
            except (ValueError, RecursionError):
                record = None
            if not isinstance(record, dict):
                raise InputError(
                    f"data: line {line} of {file} is not a JSON object. Write one on each line."
                )
            records[f"line {line}"] = record
    return records


def _json_rows(file: Path, columns: Columns) -> Iterator[Row]:
    records = _json_records(file)
    keys = list(dict.fromkeys(key for record in records.values() for key in record))
    text, label = columns.find(keys, file)
    # Lines that were joined from several files may spell a key in several ways.
    texts, labels = (
        [key for key in keys if name and match_column([key], [name])] for name in (text, label)
    )
    for place, record in records.items():
        if record.keys() - labels and not record.keys() & texts:
            raise InputError(f"data: {place} of {file} has no {text!r}. Add it, or drop the line.")
        found = (next((record[k] for k in ks if k in record), None) for ks in (texts, labels))
        yield place, next(found), next(found)


def _parquet_rows(file: Path, columns: Columns) -> Iterator[Row]:
    from rung_trainables.data.parquet import open_parquet, read_labels  # only these need pyarrow

    table = open_parquet(file)
    text, label = columns.find(table.schema_arrow.names, file)
    texts = table.read([text])[text].to_pylist()
    labels = read_labels(table, label)[0] if label else [None] * len(texts)
    for row, (content, value) in enumerate(zip(texts, labels, strict=True), 1):
        yield f"row {row}", content, value
