"""Configs side by side: a grid's heat maps and bars, variants, and means over seeds."""

import itertools
import statistics
from collections.abc import Iterator, Sequence, Sized
from typing import Any, Literal

from rung.params import flatten
from rung.report import plots, wording
from rung.report.axes import Axis
from rung.report.blocks import Amount, Block, Cell, Chart, Section, Table, bars
from rung.report.reading import Config, Reading
from rung.results.paired import Difference
from rung.spec.model import BASELINE

MOST_ROWS = 30


def cells(reading: Reading, axes: Sequence[Axis]) -> Section:
    """`axes` are the reading's, the most important first."""
    blocks: list[Block] = []
    if reading.is_search and reading.scored:
        if reading.spec.variants:
            blocks += _variants(reading)
        if reading.is_grid and reading.parameters:
            varied = [axis for axis in axes if len(axis.level_names) > 1][:3]
            blocks += [_heat_map(reading, *pair) for pair in itertools.combinations(varied, 2)]
            blocks.append(_bars(reading))
        if reading.spec.repeats > 1:
            blocks.append(_seeds(reading))
    title = "Variants" if reading.spec.variants else "Grid" if reading.is_grid else "Seeds"
    return Section(title, blocks)


def _heat_map(reading: Reading, across: Axis, down: Axis) -> Chart:
    best: dict[tuple[int, int], Config] = {}
    for config in reading.configs:
        best.setdefault((down.levels[config.place], across.levels[config.place]), config)
    height, width = len(down.level_names), len(across.level_names)
    table = [[best.get((row, column)) for column in range(width)] for row in range(height)]
    low, high = plots.usual_span([config.score for config in reading.scored])
    is_small = width <= 8 and height <= 14
    trace = plots.heat_map(
        [[config.score if config else None for config in row] for row in table],
        [[_result(config) if config else "" for config in row] for row in table]
        if is_small
        else None,
        hovertext=[[plots.hover(*reading.summary(c)) if c else "" for c in row] for row in table],
        hoverinfo="text",
        reversescale=reading.metric.goal == "minimize",
        zmin=low,
        zmax=high,
    )
    cut = [(x, y, "") for (y, x), c in best.items() if c.is_cut_short and not is_small]
    marks = plots.dots(cut, "cut short", color=plots.GOLD, symbol="circle-open") | {
        "hoverinfo": "skip"
    }
    layout: dict[str, Any] = {
        "xaxis": plots.axis(across.name, **plots.ticks(across.level_names, 12, 20)),
        "yaxis": plots.axis(down.name, **plots.ticks(down.level_names, 20, 28)),
    }
    if reading.winner:
        x, y = across.levels[0], down.levels[0]
        corners = {"x0": x - 0.5, "x1": x + 0.5, "y0": y - 0.5, "y1": y + 0.5}
        layout |= {"shapes": [{**corners, "line": {"color": plots.GOLD, "width": 3}}]}
    note = "A stronger blue is better, and the winner is outlined."
    if len(best) < len(reading.configs):
        note += " Each cell shows its best over the other parameters."
    title = f"{reading.metric.name} by {across.name} and {down.name}"
    return Chart(
        title,
        plots.figure([trace, *([marks] if cut else [])], max(340, 28 * min(height, 16)), **layout),
        note,
    )


def _result(config: Config) -> str:
    if config.estimate:
        marks = " (cut short)" * config.is_cut_short + " (missed)" * (not config.can_win)
        return wording.number(config.score) + marks
    return next((t.state for t in config.trials if not t.state.can_win), config.leader.state)


def _bars(reading: Reading) -> Table:
    configs = reading.configs[:MOST_ROWS]
    low, high = plots.usual_span([config.score for config in reading.scored])
    drawn = bars(
        [min(max(config.score, low), high) if config.estimate else 0 for config in configs],
        [
            "accent"
            if c is reading.winner
            else "grey"
            if c.is_cut_short or not c.can_win
            else "pale"
            for c in configs
        ],
    )
    rows: list[list[Cell]] = [
        [reading.name(c), bar, Amount(_result(c)), Amount(wording.number(_last_score(reading, c)))]
        for c, bar in zip(configs, drawn, strict=True)
    ]
    head = ["config", "", "best epoch", "last epoch"]
    return Table(f"{reading.metric.name} of each config", head, rows, _left_out(reading.configs))


def _last_score(reading: Reading, config: Config) -> float | None:
    curves = [reading.curve(trial.number).get(reading.metric.name) for trial in config.trials]
    values = [curve[-1][1] for curve in curves if curve]
    return statistics.fmean(values) if values and config.estimate else None


def _variants(reading: Reading) -> Iterator[Block]:
    """Each variant at its best, which in a grid is in its best cell."""
    best: dict[str | None, Config] = {}
    for config in reading.configs:
        best.setdefault(config.leader.variant, config)
    rows: list[list[Cell]] = []
    for variant, config in best.items():
        changes = flatten(reading.spec.changes.get(variant, {}))
        described = ", ".join(f"{name} {wording.setting(value)}" for name, value in changes.items())
        is_plain = config.can_win and not config.is_cut_short
        score = reading.score(config) if is_plain else _result(config)
        change = reading.changes.get(config.place)
        rows.append([reading.name(config), described, Amount(score), *_change(change)])
    head = ["variant", "differs in", reading.metric.name, "change", "verdict"]
    note = "Each in its best cell, against the baseline in that cell. " * bool(reading.parameters)
    if reading.spec.repeats > 1:
        note += "The verdict is a paired t-test over the seeds, at 95%."
    yield Table(f"Each variant and the {BASELINE}", head, rows, note, "full")
    if shown := list(reading.changes.items())[:MOST_ROWS]:
        drawn = bars([c.mean for _, c in shown], [_tone(c) or "grey" for _, c in shown])
        rows = [
            [reading.name(reading.configs[place]), bar, _change(change)[0]]
            for (place, change), bar in zip(shown, drawn, strict=True)
        ]
        note = "Grey is not known to be more than noise." + _left_out(reading.changes)
        yield Table(f"Change from the {BASELINE}", ["variant", "", "change"], rows, note)


def _tone(change: Difference) -> Literal["", "better", "worse"]:
    return "" if change.within_noise is not False else "better" if change.is_gain else "worse"


def _change(change: Difference | None) -> list[Cell]:
    if change is None:
        return [Amount(""), ""]
    return [Amount(wording.change(change), _tone(change)), change.verdict]


def _seeds(reading: Reading) -> Chart:
    groups = [
        (
            reading.name(c) + " (cut short)" * c.is_cut_short,
            c.estimate,
            [t.score for t in c.trials if t.score is not None],
        )
        for c in reading.scored[:MOST_ROWS]
        if c.estimate
    ]
    figure = plots.intervals(reading.metric.name, groups)
    return Chart(f"Mean of {reading.spec.repeats} seeds", figure, _left_out(reading.scored))


def _left_out(items: Sized) -> str:
    return f" These are the best {MOST_ROWS} of {len(items):,}." if len(items) > MOST_ROWS else ""
