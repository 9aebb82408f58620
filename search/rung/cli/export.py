"""The leaderboard as JSON, CSV or Parquet."""

import csv
import io
import json
import math
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

from rung.errors import InputError
from rung.params import as_text
from rung.results.frames import trial_columns
from rung.results.types import TrialResult


def to_json(value: Any) -> str:
    """Strict JSON: NaN and the infinities become null."""

    def strict(item: Any) -> Any:
        if is_dataclass(item):
            item = vars(item)
        if isinstance(item, tuple) and hasattr(item, "_asdict"):
            item = item._asdict()
        if isinstance(item, dict):
            return {key: strict(inner) for key, inner in item.items()}
        if isinstance(item, list):
            return [strict(inner) for inner in item]
        return None if isinstance(item, float) and not math.isfinite(item) else item

    return json.dumps(strict(value), default=str)


def to_csv(trials: list[TrialResult]) -> str:
    def cell(value: Any) -> Any:
        """A spreadsheet would run text that starts like a formula."""
        if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
            return f"'{value}"
        return "" if value is None else as_text(value)

    columns, text = trial_columns(trials), io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows(zip(*(map(cell, column) for column in columns.values()), strict=True))
    return text.getvalue()


def write(trials: list[TrialResult], file: Path) -> None:
    """The file's ending chooses the format."""
    ending = file.suffix.lower()
    if ending == ".parquet":
        _write_parquet(trials, file)
    elif ending in (".csv", ".json"):
        text = to_csv(trials) if ending == ".csv" else to_json(trials)
        file.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")
    else:
        raise InputError(f"{file}: the name must end in .csv, .json or .parquet")


def _write_parquet(trials: list[TrialResult], file: Path) -> None:
    import pyarrow
    import pyarrow.parquet

    def typed(column: list[Any]) -> list[Any]:
        """Lists, and columns of mixed types, are written as text."""
        kinds = {type(value) for value in column if value is not None}
        is_plain = kinds <= {int, float} or kinds in ({str}, {bool})
        return column if is_plain else [None if v is None else as_text(v) for v in column]

    columns = {name: typed(column) for name, column in trial_columns(trials).items()}
    pyarrow.parquet.write_table(pyarrow.table(columns), file)
