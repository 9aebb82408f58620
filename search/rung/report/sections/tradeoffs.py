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
    def points(configs: Sequence[Config]) -> list[tuple[float, float, str]]:
        placed = ((c.measured(x), c.measured(y), c) for c in plots.thinned(configs, MOST_DOTS))
        return [
            (across, up, plots.hover(*reading.summary(c), f"{x} {wording.number(across)}"))
            for across, up, c in placed
            if across is not None and up is not None
        ]

    able = points([config for config in reading.scored if config.can_win])
    unable = points([config for config in reading.scored if not config.can_win])
    front = points(reading.front)
    goals = {metric.name: metric.goal for metric in reading.spec.metric}
    traces = [plots.missed(unable), plots.dots(able, "a config")]
    if len(goals) == 2 and x in goals:
        shape = "hv" if goals[x] == "minimize" else "vh"
        traces.append(plots.steps(sorted(point[:2] for point in front), "", shape))
    traces.append(plots.dots(front, "Pareto front", color=plots.ACCENT, size=9))
    traces += [
        plots.star(*point, "winner") for point in points(reading.scored[:1]) if reading.winner
    ]

    def axis(name: str, index: int) -> dict[str, Any]:
        better = {"maximize": " (higher is better)", "minimize": " (lower is better)"}
        values = [(across, up)[index] for across, up, _ in (*able, *unable)]
        title = name + better.get(goals.get(name, ""), "")
        return plots.value_axis(title, values, able[0][:2][index] if able else None)

    line = {"type": "line", "line": {"color": plots.WORSE, "width": 1.5, "dash": "dash"}}
    bounds = [
        {**line, f"{along}0": c.bound, f"{along}1": c.bound}
        | {f"{other}ref": "paper", f"{other}0": 0, f"{other}1": 1}
        for c in reading.spec.goal.constraints
        for name, along, other in ((x, "x", "y"), (y, "y", "x"))
        if c.name == name
    ]
    figure = plots.figure(traces, 380, xaxis=axis(x, 0), yaxis=axis(y, 1), shapes=bounds)
    return Chart(f"{y} against {x}", figure, "The dashed line is the bound." if bounds else "")


def _front_table(reading: Reading, names: Sequence[str]) -> Table:
    axes = reading.axes[:3]
    rows: list[list[str | Amount]] = [
        [
            Amount(str(config.leader.number)),
            *(Amount(wording.number(config.measured(name))) for name in names),
            *(axis.texts[config.place] for axis in axes),
        ]
        for config in reading.front[:MOST_ROWS]
    ]
    note = "The leaderboard marks the rest." if len(reading.front) > MOST_ROWS else ""
    return Table("The Pareto front", ["trial", *names, *(axis.name for axis in axes)], rows, note)
