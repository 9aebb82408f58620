"""Texts and labels from CSV, JSON Lines or Parquet, as people save them."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from rung_trainables.data.dataset import LABEL_COLUMNS, find_column, match_column
from rung_trainables.errors import InputError

TABLE_ENDINGS = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet")
_TEXT_COLUMNS = ("text", "sentence", "content", "review", "message")
_DELIMITERS = ",;\t|"
_NO_LABEL = {"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"}
_HEADER_WITHIN = 20  # rows; titles and notes may come first

Row = tuple[str, Any, Any]  # where it is, its text and its label


class UnlabelledError(InputError):
    """A table has no labels at all, as the test splits of competitions do."""


class Columns(NamedTuple):
    """The names that the text and label columns may have."""

    text: Sequence[str]
    label: Sequence[str]

    @classmethod
    def named(cls, text: str | None, label: str | None) -> Columns:
        """The given names, or the usual ones."""
        return cls((text,) if text else _TEXT_COLUMNS, (label,) if label else LABEL_COLUMNS)

    def find(self, header: Sequence[str], file: Path) -> tuple[str, str]:
        """The two names as this header spells them."""
        text = find_column(header, "text_column", self.text, file)
        try:
            return text, find_column(header, "label_column", self.label, file)
        except InputError as error:
            raise UnlabelledError(error) from None


def read_table(file: Path, columns: Columns) -> list[tuple[str, str]]:
    """The text and label of each row that has a text."""
    readers = {".parquet": _parquet_rows, ".jsonl": _json_rows, ".ndjson": _json_rows}
    read = readers.get(file.suffix.lower(), _csv_rows)
    rows = []
    for place, text, label in read(file, columns):
        if isinstance(text, list | dict) or isinstance(label, list | dict):
            raise InputError(
                f"data: {place} of {file} has a list or mapping as its text or label, which should "
                "each be a single value. Name other columns, or flatten these."
            )
        if _cell(text):
            rows.append((place, _cell(text), _cell(label)))
    if unlabelled := [(place, label) for place, _, label in rows if label in _NO_LABEL]:
        place, label = unlabelled[0]
        raise (UnlabelledError if len(unlabelled) == len(rows) else InputError)(
            f"data: {place} of {file} has a text but no label ({len(unlabelled)} in all). "
            + (f"If {label!r} is a class, rename it. " if label else "")
            + "Give it a label, or remove it."
        )
    return [(text, label) for _, text, label in rows]


def _cell(value: object) -> str:
    return "" if value is None or value != value else str(value).strip()  # NaN is not itself


def _read_text(file: Path) -> str:
    try:
        return file.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"data: line {line} of {file} is not UTF-8 text. Save the file as CSV UTF-8."
        ) from None


def _csv_rows(file: Path, columns: Columns) -> Iterator[Row]:
    content = _read_text(file)
    if not content.strip():
        return
    csv.field_size_limit(max(csv.field_size_limit(), len(content)))
    delimiter, above, header = _find_header(content, columns)
    text, label = map(header.index, columns.find(header, file))
    reader = csv.reader(
        io.StringIO(content), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    line = 1
    try:
        for number, row in enumerate(reader):
            if number > above and row != header:
                if any(cell.strip() for cell in row[len(header) :]):
                    raise csv.Error(f"it has {len(row)} fields, and the header {len(header)}")
                cells = row + [""] * len(header)
                yield f"line {line}", cells[text], cells[label]
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"data: line {line} of {file} is not valid CSV: {error}. Put texts that hold "
            f'{delimiter!r} or quotes in "quotes", and double the quotes inside them.'
        ) from None


def _find_header(content: str, columns: Columns) -> tuple[str, int, list[str]]:
    """The delimiter, number and cells of the row that is most like the wanted header."""
    candidates = [(_DELIMITERS[0], 0, [""])]
    for delimiter in _DELIMITERS:
        rows = csv.reader(io.StringIO(content), delimiter=delimiter, skipinitialspace=True)
        candidates += [(delimiter, n, row) for n, row in enumerate(islice(rows, _HEADER_WITHIN))]

    def likeness(candidate: tuple[str, int, list[str]]) -> tuple[int, bool, int]:
        _, number, row = candidate
        named = sum(match_column(row, wanted) is not None for wanted in columns)
        return named, sum(map(bool, row)) > 1, -number

    return max(candidates, key=likeness)


def _json_rows(file: Path, columns: Columns) -> Iterator[Row]:
    records = {}
    for line, content in enumerate(_read_text(file).split("\n"), 1):
        if content.strip():
            try:
                record = json.loads(content)
            except json.JSONDecodeError:
                record = None
            if not isinstance(record, dict):
                raise InputError(
                    f"data: line {line} of {file} is not a JSON object. Write one on each line."
                )
            records[f"line {line}"] = record
    keys = dict.fromkeys(key for record in records.values() for key in record)
    text, label = columns.find(list(keys), file)
    for place, record in records.items():
        yield place, record.get(text), record.get(label)


def _parquet_rows(file: Path, columns: Columns) -> Iterator[Row]:
    from rung_trainables.data.parquet import open_parquet, read_labels  # only these need pyarrow

    table = open_parquet(file)
    text, label = columns.find(table.schema_arrow.names, file)
    labels, names = read_labels(table, label)
    texts = table.read([text])[text].to_pylist()
    for row, (content, value) in enumerate(zip(texts, labels, strict=True), 1):
        yield f"row {row}", content, names[value] if names and value is not None else value
