"""Plotly figures as plain JSON, which is far quicker to build than Plotly's own objects.

Plotly reads tags in its labels, so every text goes through `label` on its way into a figure.
"""

import html
import math
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from rung.report import wording
from rung.report.blocks import Figure
from rung.results.statistics import Estimate

ACCENT, PALE, GREY, INK = "#2456c9", "#9db5ea", "#a5adba", "#1b2230"
BETTER, WORSE, GOLD = "#17805a", "#c8443a", "#e08a00"
BLUES = [[0, "#f3f6fc"], [0.5, "#8fabe6"], [1, "#173f9e"]]

Trace = dict[str, Any]
Item = TypeVar("Item")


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
        "ticktext": [label(names[place], length) for place in places],
        "showgrid": False,
    }


def rows(traces: Sequence[Trace], names: Sequence[str], x: dict[str, Any]) -> Figure:
    """A figure with one named row for each y of 0, 1, 2..., the first on top."""
    y = {**ticks(names), "range": [len(names) - 0.5, -0.5]}
    return figure(traces, 90 + max(90, 28 * len(names)), xaxis=x, yaxis=y)


def usual_span(values: Sequence[float]) -> tuple[float, float]:
    """The least and the most, without values so far out that they would flatten all others."""
    first, third = np.quantile(values, [0.25, 0.75], method="nearest")
    reach = 10 * max(third - first, min(abs(first), abs(third))) or math.inf
    usual = [value for value in values if first - reach <= value <= third + reach]
    return min(usual), max(usual)


def value_axis(title: str, values: Sequence[float], best: float | None = None) -> dict[str, Any]:
    """An axis that opens on the usual values and the best. A double click shows the rest."""
    if not values:
        return axis(title)
    ends = [*usual_span(values), *([] if best is None else [best])]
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


def star(x: float, y: float, text: str, name: str = "") -> Trace:
    """The winner's marker."""
    outline = {"color": "white", "width": 1}
    return dots([(x, y, text)], name, color=GOLD, symbol="star", size=16, line=outline)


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


def bar_rows(
    names: Sequence[str],
    values: Sequence[float | None],
    texts: Sequence[str],
    colors: Sequence[str],
    title: str,
) -> Figure:
    """Horizontal bars from zero, each with its text at its end."""
    lengths = [finite(value) or 0 for value in values]
    trace = {
        "type": "bar",
        "orientation": "h",
        "showlegend": False,
        "x": lengths,
        "y": list(range(len(values))),
        "text": [label(text) for text in texts],
        "textposition": "auto",
        "textangle": 0,
        "cliponaxis": False,
        "width": 0.74,
        "marker": {"color": list(colors)},
        "hovertext": [hover(name, text) for name, text in zip(names, texts, strict=True)],
        "hoverinfo": "text",
    }
    return rows([trace], names, axis(title, zeroline=True))


def intervals(title: str, groups: Sequence[tuple[str, Estimate, Sequence[float]]]) -> Figure:
    """One row for each name, mean and its seeds' own scores."""
    seeds = [
        (value, row, wording.number(value))
        for row, (_, _, values) in enumerate(groups)
        for value in values
    ]
    means = [(e.mean, row, hover(n, wording.estimate(e))) for row, (n, e, _) in enumerate(groups)]
    whiskers = {"array": [finite(e.margin) for _, e, _ in groups], "color": ACCENT, "width": 5}
    traces = [
        dots(seeds, "one seed", size=7),
        dots(means, "mean and 95% interval", color=ACCENT, size=11) | {"error_x": whiskers},
    ]
    return rows(traces, [name for name, _, _ in groups], axis(title))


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


def missed(points: Sequence[tuple[float, float, str]]) -> Trace:
    """The markers of configs that miss a constraint."""
    return dots(points, "misses a constraint", color=GREY, symbol="circle-open")


def thinned(items: Sequence[Item], most: int) -> Sequence[Item]:
    """An even sample that keeps the first, since a browser slows with every marker."""
    return items[:: math.ceil(len(items) / most) or 1]
