"""Which parameters mattered, and where their good values lie."""

from collections.abc import Callable, Sequence
from typing import Any

from rung.report import plots, wording
from rung.report.axes import UNUSED_PLACE, Axis
from rung.report.blocks import Block, Chart, Section
from rung.report.importance import Importance
from rung.report.reading import Reading

MOST_BARS = 15
MOST_COORDINATES = 8
MOST_SLICES = 6
MOST_DOTS = 400
RELIABLE = 0.2
"""Below this share of the ranking explained, importances are mostly chance."""


def parameters(reading: Reading, axes: Sequence[Axis], weights: Importance | None) -> Section:
    """`axes` are the reading's, the most important first."""
    if not reading.is_search or not reading.parameters or len(reading.scored) < 3:
        return Section("Parameters")
    blocks: list[Block] = [_importance(weights)] if weights else []
    blocks += [_slice(reading, axis) for axis in axes[: MOST_SLICES - len(blocks)]]
    if len(axes) > (2 if reading.is_grid else 1):  # A heat map shows two better.
        blocks.append(_parallel(reading, axes))
    return Section("Parameters", blocks, _lead(weights) if weights else "")


def _lead(weights: Importance) -> str:
    if weights.explained < RELIABLE:
        return "These trials are too few or too noisy to say which parameters matter."
    top = weights.shares[0][1]
    names = [axis.name for axis, share in weights.shares if share >= top / 2]
    idle = [axis.name for axis, share in weights.shares if share < 0.03]
    rest = f", and {wording.listing(idle)} far less" if idle else ""
    return f"Over the ranges searched, {wording.listing(names)} mattered most{rest}."


def _importance(weights: Importance) -> Chart:
    shown = weights.shares[:MOST_BARS]
    figure = plots.bar_rows(
        [wording.clipped(axis.name, 24) for axis, _ in shown],
        [100 * share for _, share in shown],
        [f"{share:.0%}" for _, share in shown],
        [plots.ACCENT if weights.explained >= RELIABLE else plots.GREY] * len(shown),
        "share of importance, %",
    )
    figure["layout"]["height"] = max(260, 20 * len(shown))
    note = f"From a random forest that predicts {weights.explained:.0%} of the ranking."
    return Chart("Importance", figure, note, "third")


def _marks(axis: Axis, write: Callable[[str, int], str] = plots.label) -> dict[str, Any]:
    return {
        "tickvals": [place for place, _ in axis.marks],
        "ticktext": [write(text, 18) for _, text in axis.marks],
    }


def _slice(reading: Reading, axis: Axis) -> Chart:
    configs = plots.thinned(reading.scored, MOST_DOTS)
    points = [(axis.places[c.place], c.score, plots.hover(*reading.summary(c))) for c in configs]
    traces = [plots.dots(points), *([plots.star(*points[0])] if reading.winner else [])]
    figure = plots.figure(
        traces,
        260,
        xaxis={**_marks(axis), "range": [min(0, axis.marks[0][0]) - 0.1, 1.1]},
        yaxis=plots.value_axis(reading.metric.name, [c.score for c in configs], configs[0].score),
    )
    return Chart(axis.name, figure, width="third")


def _parallel(reading: Reading, axes: Sequence[Axis]) -> Chart:
    """Unlike all of Plotly's other text, this chart's tick labels are not read as markup."""
    configs = reading.scored[::-1]
    low, high = plots.usual_span([config.score for config in configs])
    low, high = min(low, configs[-1].score), max(high, configs[-1].score)
    scores = [plots.finite(min(max(config.score, low), high)) for config in configs]
    dimensions = [
        {
            "label": plots.label(axis.name, 20),
            "values": [round(axis.places[config.place], 4) for config in configs],
            "range": [UNUSED_PLACE if axis.marks[0][0] < 0 else 0, 1],
            **_marks(axis, wording.clipped),
        }
        for axis in axes[:MOST_COORDINATES]
    ]
    # Plotly draws the highest colour values on top, so colour by place and not by score.
    shades = [[0, "#c6ccd8"], [0.6, "#8fabe6"], [0.9, plots.ACCENT], [1, "#081c52"]]
    trace = {
        "type": "parcoords",
        "dimensions": [
            *dimensions,
            {"label": plots.label(reading.metric.name, 20), "values": scores},
        ],
        "line": {"color": list(range(len(configs))), "colorscale": shades},
        "labelfont": {"size": 13},
        "tickfont": {"size": 11, "color": plots.INK},
        "rangefont": {"color": "rgba(0,0,0,0)", "size": 1},
    }
    note = "One line for each config; darker is better. Drag along an axis to keep a part of it."
    if len(axes) > MOST_COORDINATES:
        note += f" These are {MOST_COORDINATES} of {len(axes)} parameters."
    figure = plots.figure([trace], 400, margin={"l": 80, "r": 60, "t": 50, "b": 20})
    return Chart("Parallel coordinates", figure, note, "full")
