"""How numbers, values and lists read in the report. All of it is plain text."""

import math
from collections.abc import Sequence
from typing import Any

from rung.params import as_text
from rung.results.statistics import Estimate

NOTHING = "\N{EN DASH}"


def number(value: float | None) -> str:
    """A measurement to four digits, with its zeros kept so that a column lines up."""
    if value is None:
        return NOTHING
    if 1000 <= abs(value) < 1e9:
        return f"{value:,.0f}"
    return f"{value:.4f}" if value == 0 or 0.01 <= abs(value) < 1 else f"{value:#.4g}"


def signed(change: float) -> str:
    text = f"{change:.4f}" if 0.0005 <= abs(change) < 1 else number(change)
    return f"+{text}" if change > 0 else text


def estimate(value: Estimate | None) -> str:
    if value is None:
        return NOTHING
    return number(value.mean) + ("" if value.margin is None else f" ± {value.margin:.2g}")


def percent(share: float) -> str:
    return f"{share:.1%}" if math.isfinite(share) else NOTHING


def setting(value: Any) -> str:
    """A parameter's value, short enough for a label."""
    if isinstance(value, float):
        return f"{value:.4g}"
    return str(value) if type(value) is int else clipped(as_text(value), 80) or '""'


def clipped(text: str, length: int) -> str:
    """Shortened in the middle, since names that begin alike tend to differ at the end."""
    if len(text) <= length:
        return text
    tail = length // 3
    return f"{text[: length - tail - 1]}…{text[-tail:]}"


def time_unit(seconds: float) -> tuple[str, int]:
    """The unit that suits this long a time, and its length in seconds."""
    units = (("days", 86400), ("hours", 3600), ("minutes", 60))
    return next((unit for unit in units if seconds >= 2 * unit[1]), ("seconds", 1))


def duration(seconds: float) -> str:
    name, length = time_unit(seconds)
    return f"{seconds / length:.3g} {name}"


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def listing(items: Sequence[str], most: int = 4) -> str:
    """`a, b and c`, with semicolons if the items hold commas, and a count of those left out."""
    shown = (
        list(items) if len(items) <= most + 1 else [*items[:most], f"{len(items) - most:,} more"]
    )
    if len(shown) < 2:
        return "".join(shown)
    if any(", " in item for item in shown):
        return f"{'; '.join(shown[:-1])}; and {shown[-1]}"
    return f"{', '.join(shown[:-1])} and {shown[-1]}"
