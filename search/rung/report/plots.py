"""Plotly figures as plain JSON, which is far quicker to build than Plotly's own objects.

Plotly reads tags in its labels, so every text goes through `label` on its way into a figure.
"""

import html
import math
import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from rung.report import wording
from rung.report.blocks import Figure
from rung.report.reading import Config, Reading
from rung.results.statistics import Estimate

ACCENT, PALE, GREY, INK, WORSE, GOLD, CARD = (
    f"var(--{name})" for name in ("accent", "pale", "grey", "ink", "worse", "gold", "card")
)
"""Colours of the style sheet, which the page's script looks up for the light or the dark theme."""
BLUES = [[0, "var(--tint)"], [0.5, PALE], [1, "var(--deep)"]]

Trace = dict[str, Any]
Item = TypeVar("Item")


def series(index: int) -> str:
    """The colour of one of several lines."""
    return f"var(--series-{index % 12})"


def label(text: str, length: int = 200) -> str:
    return html.escape(wording.clipped(" ".join(text.splitlines()), length), quote=False)


def hover(*lines: str) -> str:
    return "<br>".join(label(line, 100) for line in lines)


def finite(value: float | None) -> float | None:
    """The value to six digits, or None for one that JSON cannot hold."""
    return float(f"{value:.6g}") if value is not None and math.isfinite(value) else None


def figure(traces: Sequence[Trace], height: int = 340, **layout: Any) -> Figure:
    return {"data": list(traces), "layout": {"height": height, **layout}}


def axis(title: str, **settings: Any) -> dict[str, Any]:
    return {"title": {"text": label(title, 60)}, **settings}


def ticks(names: Sequence[str], most: int = 60, length: int = 44) -> dict[str, Any]:
    """An axis with these names at 0, 1, 2...; Plotly would merge equal names and parse dates."""
    places = range(0, len(names), math.ceil(len(names) / most) or 1)
    return {
        "tickvals": list(places),
        "ticktext": [_folded(names[place], length) for place in places],
        "showgrid": False,
    }


def _folded(name: str, length: int) -> str:
    """In lines that leave a phone room for the chart."""
    return "<br>".join(map(label, textwrap.wrap(wording.clipped(name, length), 22)))


def usual_span(values: Sequence[float]) -> tuple[float, float]:
    """The least and the most, without values so far out that they would flatten all others."""
    first, third = np.quantile(values, [0.25, 0.75], method="nearest")
    reach = 10 * max(third - first, min(abs(first), abs(third))) or math.inf
    usual = [value for value in values if first - reach <= value <= third + reach]
    return min(usual), max(usual)


def value_axis(title: str, values: Sequence[float], best: Iterable[float]) -> dict[str, Any]:
    """An axis that opens on the usual values and the best. A double click shows the rest."""
    if not values:
        return axis(title)
    ends = [*usual_span(values), *best]
    low, high = min(ends), max(ends)
    if low == high or (low <= min(values) and max(values) <= high):
        return axis(title)
    return axis(title, range=[low - (high - low) / 20, high + (high - low) / 20])


def dots(points: Sequence[tuple[float, float, str]], name: str = "", **marker: Any) -> Trace:
    """Markers from x, y and hover text. With a name they are in the legend."""
    return {
        "type": "scatter",
        "mode": "markers",
        "name": label(name),
        "showlegend": bool(name),
        "x": [finite(x) for x, _, _ in points],
        "y": [finite(y) for _, y, _ in points],
        "hovertext": [text for _, _, text in points],
        "hoverinfo": "text",
        "marker": {"color": PALE, "size": 8 if len(points) < 200 else 5, **marker},
    }


def steps(points: Sequence[tuple[float, float]], name: str, shape: str = "hv") -> Trace:
    return {
        "type": "scatter",
        "mode": "lines",
        "name": label(name),
        "showlegend": bool(name),
        "x": [finite(x) for x, _ in points],
        "y": [finite(y) for _, y in points],
        "line": {"color": ACCENT, "width": 2, "shape": shape},
        "hoverinfo": "skip",
    }


def intervals(metric: str, groups: Sequence[tuple[str, Estimate, Sequence[float]]]) -> Figure:
    """One row for each name, mean and its seeds' own scores."""
    seeds = [
        (value, row, wording.number(value))
        for row, (_, _, values) in enumerate(groups)
        for value in values
    ]
    means = [
        (e.mean, row, hover(name, wording.estimate(e, metric)))
        for row, (name, e, _) in enumerate(groups)
    ]
    ends = [(e.mean, *wording.interval(e, metric)) for _, e, _ in groups]
    whiskers = {
        "array": [finite(high - mean) for mean, _, high in ends],
        "arrayminus": [finite(mean - low) for mean, low, _ in ends],
        "color": ACCENT,
        "width": 0,
    }
    has_spread = any(e.margin for _, e, _ in groups)
    traces = [
        dots(seeds, "one seed", size=7),
        dots(means, "mean" + " and 95% interval" * has_spread, color=ACCENT, size=11)
        | {"error_x": whiskers},
    ]
    y = {**ticks([name for name, _, _ in groups]), "range": [len(groups) - 0.5, -0.5]}
    return figure(traces, 110 + max(90, 34 * len(groups)), xaxis=axis(metric), yaxis=y)


def heat_map(
    shades: Sequence[Sequence[float | None]],
    texts: Sequence[Sequence[str]] | None,
    **settings: Any,
) -> Trace:
    """Rows of cells, with `texts` written in them."""
    written = {"text": [list(map(label, row)) for row in texts]} if texts else {}
    return {
        "type": "heatmap",
        "z": [[finite(shade) for shade in row] for row in shades],
        "colorscale": BLUES,
        "showscale": not texts,
        "colorbar": {"thickness": 10, "outlinewidth": 0},
        **(written and {**written, "texttemplate": "%{text}", "xgap": 2, "ygap": 2}),
        **settings,
    }


def config_dots(
    reading: Reading,
    configs: Sequence[Config],
    position: Callable[[Config], tuple[float | None, float | None]],
    name: str = "",
) -> list[Trace]:
    """Hollow if cut short, red if it misses a constraint, and a star for the winner.

    With a `name`, the configs are set apart from others under it.
    """
    kinds: dict[tuple[bool, bool], list[tuple[float, float, str]]] = {}
    stars = []
    for config in configs:
        x, y = position(config)
        if x is not None and y is not None:
            point = (x, y, hover(*reading.summary(config)))
            kinds.setdefault((not config.is_cut_short, config.can_win), []).append(point)
            stars += [point] if config is reading.winner else []
    traces = []
    for (is_whole, can_win), points in sorted(kinds.items()):
        words = [name, "" if is_whole else "cut short", "" if can_win else "misses a constraint"]
        color = ACCENT if name else WORSE if not can_win else PALE if is_whole else GREY
        legend = ", ".join(filter(None, words)) or "trained in full" * (len(kinds) > 1)
        marker = {
            "symbol": "circle" if is_whole else "circle-open",
            **({"size": 11} if name else {}),
        }
        traces.append(dots(points, legend, color=color, **marker))
    outline = {"color": CARD, "width": 1}
    return [*traces, dots(stars, color=GOLD, symbol="star", size=16, line=outline)]


def thinned(items: Sequence[Item], most: int) -> Sequence[Item]:
    """An even sample that keeps the first, since a browser slows with every marker."""
    return items[:: math.ceil(len(items) / most) or 1]
