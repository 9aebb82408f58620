"""How numbers, values and lists read in the report. All of it is plain text."""

import math
import re
from collections.abc import Sequence
from typing import Any

from rung.params import as_text
from rung.results.statistics import Estimate

NOTHING = "\N{EN DASH}"
_SHARE = re.compile(
    r"acc|accuracy|f1|auc|auroc|precision|recall|m?iou|dice|m?ap|top[15]|bleu|percent|pct|r2"
)
_SIZE = re.compile(r"loss|error|err|r?mse|mae|perplexity|wer|latency|seconds")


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


def interval(value: Estimate, metric: str) -> tuple[float, float]:
    """The 95% interval, cut to what a metric of this name can be: no accuracy is above 100%."""
    words = re.split(r"[\W_]+", metric.lower())
    is_share = any(map(_SHARE.fullmatch, words)) and "loss" not in words and 0 <= value.mean <= 100
    is_size = any(map(_SIZE.fullmatch, words)) and value.mean >= 0
    low, high = value.mean - (value.margin or 0), value.mean + (value.margin or 0)
    if is_share:
        high = min(high, 1 if value.mean <= 1 else 100)
    return (max(low, 0) if is_share or is_size else low), high


def estimate(value: Estimate | None, metric: str) -> str:
    """`0.9 ± 0.01`, or the interval's ends where one of them is cut."""
    if value is None or not value.margin:
        return number(value.mean if value else None)
    low, high = interval(value, metric)
    if (low, high) == (value.mean - value.margin, value.mean + value.margin):
        return f"{number(value.mean)} ± {_margin(value.margin)}"
    return f"{number(value.mean)} ({number(low)} to {number(high)})"


def change(difference: Estimate) -> str:
    has_margin = difference.margin and difference.margin > 1e-9 * abs(difference.mean)
    return signed(difference.mean) + (f" ± {_margin(difference.margin or 0)}" if has_margin else "")


def _margin(margin: float) -> str:
    return f"{margin:,.0f}" if 10 <= margin < 1e9 else f"{margin:.2g}"


def lead(leader: str, runner_up: str, within_noise: bool | None) -> str:
    if within_noise is None:
        return f"Without several seeds of each, the lead of {leader} may be chance."
    size = "within" if within_noise else "larger than"
    return f"The lead of {leader} over {runner_up} is {size} the noise between seeds."


def epoch(value: float | None) -> str:
    """Also a number of epochs. Either may be a fraction."""
    return NOTHING if value is None else f"{value:,.3f}".rstrip("0").rstrip(".")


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
