"""The Pareto front of several objectives, and the score against each constraint."""

import itertools
from collections.abc import Sequence
from typing import Any

from rung.report import plots, wording
from rung.report.blocks import Amount, Block, Chart, Section, Table
from rung.report.reading import Config, Reading

MOST_DOTS = 1500
MOST_CHARTS = 6
MOST_ROWS = 200


def tradeoffs(reading: Reading) -> Section:
    if not reading.is_search or not reading.scored:
        return Section("Trade-offs")
    goal = reading.spec.goal
    objectives = list(dict.fromkeys(metric.name for metric in goal.objectives))
    bounded = dict.fromkeys(c.name for c in goal.constraints if c.name not in objectives)
    planes = [*itertools.combinations(objectives, 2)][:MOST_CHARTS]
    planes += [(reading.metric.name, name) for name in bounded]
    blocks: list[Block] = [_plane(reading, x, y) for y, x in planes]
    lead = ""
    if reading.front:
        blocks.append(_front_table(reading, [*objectives, *bounded]))
        lead = (
            f"The Pareto front holds {wording.count(len(reading.front), 'config')}, which no other "
            f"beats on {wording.listing(objectives)} at once. "
        )
    if goal.constraints:
        lead += f"Only those that meet {wording.listing(reading.spec.constraints)} can win."
    return Section("Trade-offs", blocks, lead)


def _plane(reading: Reading, x: str, y: str) -> Chart:
    def position(config: Config) -> tuple[float | None, float | None]:
        return config.measured(x), config.measured(y)

    front = {config.place for config in reading.front}
    rest = plots.thinned([c for c in reading.scored if c.place not in front], MOST_DOTS)
    goals = {metric.name: metric.goal for metric in reading.spec.metric}
    traces = plots.config_dots(reading, rest, position)
    if len(goals) == 2 and x in goals:
        corners = sorted(
            (a, b) for a, b in map(position, reading.front) if a is not None and b is not None
        )
        traces.append(plots.steps(corners, "", "hv" if goals[x] == "minimize" else "vh"))
    traces += plots.config_dots(
        reading, plots.thinned(reading.front, MOST_DOTS), position, "Pareto front"
    )

    def axis(name: str) -> dict[str, Any]:
        better = {"maximize": " (higher is better)", "minimize": " (lower is better)"}
        values = [value for c in reading.scored if (value := c.measured(name)) is not None]
        return plots.value_axis(name + better.get(goals.get(name, ""), ""), values, values[:1])

    line = {"type": "line", "line": {"color": plots.WORSE, "width": 1.5, "dash": "dash"}}
    bounds = [
        {**line, f"{along}0": c.bound, f"{along}1": c.bound}
        | {f"{other}ref": "paper", f"{other}0": 0, f"{other}1": 1}
        for c in reading.spec.goal.constraints
        for name, along, other in ((x, "x", "y"), (y, "y", "x"))
        if c.name == name
    ]
    figure = plots.figure(traces, 380, xaxis=axis(x), yaxis=axis(y), shapes=bounds)
    return Chart(f"{y} against {x}", figure, "The dashed line is the bound." if bounds else "")


def _front_table(reading: Reading, names: Sequence[str]) -> Table:
    axes = reading.axes[:3]
    rows: list[list[str | Amount]] = [
        [
            str(config.leader.number) + " (cut short)" * config.is_cut_short,
            *(Amount(wording.number(config.measured(name))) for name in names),
            *(axis.texts[config.place] for axis in axes),
        ]
        for config in reading.front[:MOST_ROWS]
    ]
    note = "The leaderboard marks the rest." if len(reading.front) > MOST_ROWS else ""
    return Table("The Pareto front", ["trial", *names, *(axis.name for axis in axes)], rows, note)
