"""CSV and TSV files as people save them, read a line at a time."""

from __future__ import annotations

import csv
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from rung_trainables.errors import InputError

MAX_CHARACTERS = 10_000_000  # of a line, and of a text

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 20  # rows; titles and notes may come first
_SURELY_ROWS = 10  # Lines of a quoted text do not all have the table's number of tabs.


class Record(NamedTuple):
    """A row, and the numbers of its first and last line."""

    line: int
    last_line: int
    cells: list[str]


class Header(NamedTuple):
    """The row that names the columns."""

    delimiter: str
    record: Record


def read_lines(file: Path) -> Iterator[str]:
    """With their line ends, as they are in the file."""
    with file.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as stream:
        for number, line in enumerate(iter(lambda: stream.readline(MAX_CHARACTERS + 1), ""), 1):
            if len(line) > MAX_CHARACTERS:
                raise too_long(f"line {number} of {file}")
            try:
                line.encode()
            except UnicodeEncodeError:
                raise InputError(
                    f"data: line {number} of {file} is not UTF-8 text. Save the file as CSV UTF-8."
                ) from None
            yield line


def too_long(place: str) -> InputError:
    """The error for a line or a text over the limit."""
    return InputError(
        f"data: {place} is over the limit of {MAX_CHARACTERS:,} characters. Shorten or remove it."
    )


def find_header(file: Path, count_named: Callable[[Sequence[str]], int]) -> Header | None:
    """The row that names the most wanted columns, under any delimiter. None in an empty file."""
    candidates = []
    for delimiter in sorted(_DELIMITERS, key=lambda d: (d == "\t") != (file.suffix == ".tsv")):
        with suppress(csv.Error):
            records = (r for r in _records(file, delimiter, strict=False) if any(r.cells))
            for record in islice(records, _HEADER_WITHIN):
                candidates.append(Header(delimiter, record))

    def likeness(header: Header) -> tuple[int, bool, int]:
        line, _, cells = header.record
        named = count_named([cell for cell in cells if len(cell) < 1000])
        return named, sum(map(bool, cells)) > 1, -line

    return max(candidates, key=likeness, default=None)


def read_records(file: Path, header: Header, text: int, label: int | None) -> list[Record]:
    """The rows below the header, each with a cell for every column.

    Quotes enclose texts, as a spreadsheet writes them. If that fails or swallows rows, but each
    line is a row by itself, the file is of the plain kind in which a quote is just a character.
    """
    delimiter, names = header.delimiter, header.record.cells
    rows: list[Record] = []
    line = header.record.last_line + 1
    try:
        for record in _records(file, delimiter, skip=line - 1):
            line = record.last_line + 1
            if record.cells != names and any(cell.strip() for cell in record.cells):
                rows.append(record)
        fault = None if _quotes_all(file, header) else _swallowing(rows, header, label)
        fault = fault or _ragged(rows, len(names), text, label)
    except csv.Error as error:
        fault = line, str(error)
    if fault and not (rows := _plain_records(file, header, label)):
        if "field limit" in fault[1]:
            raise too_long(f"the quoted text from line {fault[0]} of {file}")
        raise InputError(
            f"data: line {fault[0]} of {file} is not valid CSV: {fault[1]}. Put texts that hold "
            f'{delimiter!r} or quotes in "quotes", and double the quotes inside them.'
        )
    for row in rows:
        row.cells.extend([""] * (len(names) - len(row.cells)))
    return rows


def _records(file: Path, delimiter: str, skip: int = 0, strict: bool = True) -> Iterator[Record]:
    csv.field_size_limit(MAX_CHARACTERS)
    lines = islice(read_lines(file), skip, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = skip + 1
    for cells in reader:
        yield Record(line, skip + reader.line_num, cells)
        line = skip + reader.line_num + 1


def _plain_records(file: Path, header: Header, label: int | None) -> list[Record]:
    """Each line as a row; or nothing, unless they all have the header's cells and a bare label."""
    rows, names = [], header.record.cells
    for line, content in islice(enumerate(read_lines(file), 1), header.record.line - 1, None):
        cells = content.rstrip("\r\n").split(header.delimiter, -1 if len(names) > 1 else 0)
        if line == header.record.line and '"' in content:
            return []
        if line == header.record.line or cells == names or not "".join(cells).strip():
            continue
        if len(cells) != len(names) or (label is not None and '"' in cells[label]):
            return []
        rows.append(Record(line, line, cells))
    return rows


def _quotes_all(file: Path, header: Header) -> bool:
    """A program that quotes even the names of the columns leaves no stray quotes in the texts."""
    line = next(islice(read_lines(file), header.record.line - 1, None))
    return line.strip() == header.delimiter.join(f'"{name}"' for name in header.record.cells)


def _swallowing(rows: list[Record], header: Header, label: int | None) -> tuple[int, str] | None:
    """A quoted text whose lines are mostly rows of this table began with a stray quote."""
    width, is_tabs = len(header.record.cells), header.delimiter == "\t"
    known = {r.cells[label].strip() for r in rows if label is not None and label < len(r.cells)}
    for first, last, cells in rows:
        if first == last or width == 1:
            continue
        lines = header.delimiter.join(cells).replace("\r\n", "\n").replace("\r", "\n").split("\n")
        split = [line.split(header.delimiter) for line in lines if line]
        fitting = [parts for parts in split if len(parts) == width]
        alike = sum(label is not None and parts[label].strip() in known for parts in fitting)
        all_fit = is_tabs and len(fitting) == len(split) > 1
        if alike >= max(len(split) / 2, 3) or (
            all_fit and (alike > 1 or label is None or len(split) > _SURELY_ROWS)
        ):
            return first, (
                f"its quote closes only on line {last}, and the lines between are rows "
                "(if they are one text, save the table as JSON Lines or Parquet)"
            )
    return None


def _ragged(rows: list[Record], width: int, text: int, label: int | None) -> tuple[int, str] | None:
    """A row may lack or add empty cells at its end, if its label shows that none has moved."""
    usual = max(Counter(len(row.cells) for row in rows).items(), key=lambda n: n[1], default=[0])[0]
    whole = (row.cells for row in rows if len(row.cells) in (usual, width))
    known = {cells[label].strip() for cells in whole if label is not None and label < len(cells)}
    for line, _, cells in rows:
        has_label = label is not None and label < len(cells) and cells[label].strip()
        has_moved = label is not None and has_label and has_label not in known
        if len(cells) <= text or has_moved or any(cell.strip() for cell in cells[width:]):
            return line, f"it has {len(cells)} fields, and the header {width}"
    return None
