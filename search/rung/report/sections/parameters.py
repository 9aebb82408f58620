"""Which parameters mattered, and where their good values lie."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from rung.report import plots, wording
from rung.report.axes import UNUSED_PLACE, Axis
from rung.report.blocks import Amount, Block, Cell, Chart, Section, Table, Text, bars
from rung.report.importance import RELIABLE, Importance
from rung.report.reading import Reading

MOST_BARS = 10
MOST_COORDINATES = 8
MOST_SLICES = 6
MOST_DOTS = 400


def parameters(reading: Reading, axes: Sequence[Axis], found: Sequence[Importance]) -> Section:
    """`axes` are the reading's, the most important first."""
    if not reading.is_search or not reading.parameters or len(reading.scored) < 3:
        return Section("Parameters")
    blocks: list[Block] = [_importance(reading, weights) for weights in found]
    key = "Below, a dot is a config and the star is the winner."
    key += " Hollow dots were cut short." * any(c.is_cut_short for c in reading.scored)
    key += " Red ones miss a constraint." * any(not c.can_win for c in reading.scored)
    blocks.append(Text(key))
    blocks += [_slice(reading, axis) for axis in axes[:MOST_SLICES]]
    if len(axes) > (2 if reading.is_grid else 1):  # A heat map shows two better.
        blocks.append(_parallel(reading, axes))
    reliable = [weights for weights in found if weights.explained >= RELIABLE]
    lead = " ".join(_lead(reading, weights) for weights in reliable)
    if found and not reliable:
        lead = "These trials are too few or too noisy to say which parameters matter."
    return Section("Parameters", blocks, lead)


def _scope(reading: Reading, weights: Importance) -> str:
    """Which scores were compared, unless they are simply all the final ones."""
    reached = len(reading.reached(weights.epoch))
    if weights.epoch < math.inf:
        epoch = wording.epoch(weights.epoch)
        return f"after epoch {epoch}, among the {reached:,} configs that got there"
    return f"among the {reached:,} configs trained in full" * (reached < len(reading.scored))


def _lead(reading: Reading, weights: Importance) -> str:
    top = weights.shares[0][1]
    names = [axis.name for axis, share in weights.shares if share >= top / 2]
    idle = [axis.name for axis, share in weights.shares if share < 0.03]
    rest = f", and {wording.listing(idle)} far less" if idle else ""
    scope = (_scope(reading, weights) or "over the ranges searched").capitalize()
    return f"{scope}, {wording.listing(names)} mattered most{rest}."


def _importance(reading: Reading, weights: Importance) -> Table:
    shown = weights.shares[:MOST_BARS]
    tone = "accent" if weights.explained >= RELIABLE else "grey"
    drawn = bars([share for _, share in shown], [tone] * len(shown))
    rows: list[list[Cell]] = [
        [axis.name, bar, Amount(f"{share:.0%}")]
        for (axis, share), bar in zip(shown, drawn, strict=True)
    ]
    note = f"From a model that predicts {weights.explained:.0%} of the ranking."
    return Table(
        f"Importance {_scope(reading, weights)}".strip(), ["parameter", "", "share"], rows, note
    )


def _marks(axis: Axis, write: Callable[[str, int], str] = plots.label) -> dict[str, Any]:
    return {
        "tickvals": [place for place, _ in axis.marks],
        "ticktext": [write(text, 18) for _, text in axis.marks],
    }


def _slice(reading: Reading, axis: Axis) -> Chart:
    configs = plots.thinned(reading.scored, MOST_DOTS)
    traces = plots.config_dots(reading, configs, lambda c: (axis.places[c.place], c.score))
    figure = plots.figure(
        traces,
        260,
        showlegend=False,
        xaxis={**_marks(axis), "range": [min(0, axis.marks[0][0]) - 0.1, 1.1]},
        yaxis=plots.value_axis(reading.metric.name, [c.score for c in configs], [configs[0].score]),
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
    shades = [[0, "var(--faint)"], [0.3, plots.PALE], [0.8, plots.ACCENT], [1, "var(--deep)"]]
    whole = [config.place for config in configs if not config.is_cut_short]
    colors = {place: 0.3 + 0.7 * at / len(whole) for at, place in enumerate(whole, 1)}
    trace = {
        "type": "parcoords",
        "dimensions": [
            *dimensions,
            {"label": plots.label(reading.metric.name, 20), "values": scores, "tickformat": ".4~g"},
        ],
        "line": {
            "color": [round(colors.get(config.place, 0), 4) for config in configs],
            "colorscale": shades,
            "cmin": 0,
            "cmax": 1,
        },
        "labelfont": {"size": 12, "color": plots.INK},
        "tickfont": {"size": 11, "color": plots.INK},
        "rangefont": {"color": "rgba(0,0,0,0)", "size": 1},
    }
    note = "One line for each config: a stronger blue is better"
    note += ", and grey was cut short. " if len(whole) < len(configs) else ". "
    note += "As many parameters are shown as fit. With a mouse, drag along an axis to filter."
    figure = plots.figure([trace], 400, margin={"l": 80, "r": 60, "t": 50, "b": 20})
    return Chart("Parallel coordinates", figure, note, "full")
