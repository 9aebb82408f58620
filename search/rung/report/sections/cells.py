"""Configs side by side: a grid's heat maps and bars, variants, and means over seeds."""

import itertools
import statistics
from collections.abc import Iterator, Sequence
from typing import Any

from rung.params import flatten
from rung.report import plots, wording
from rung.report.axes import Axis
from rung.report.blocks import Amount, Block, Chart, Section, Table
from rung.report.reading import Config, Reading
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
    layout: dict[str, Any] = {
        "xaxis": plots.axis(across.name, **plots.ticks(across.level_names, 12, 20)),
        "yaxis": plots.axis(down.name, **plots.ticks(down.level_names, 20, 28)),
    }
    if reading.winner:
        x, y = across.levels[0], down.levels[0]
        corners = {"x0": x - 0.5, "x1": x + 0.5, "y0": y - 0.5, "y1": y + 0.5}
        layout |= {"shapes": [{**corners, "line": {"color": plots.GOLD, "width": 3}}]}
    note = "Darker is better, and the winner is outlined."
    if len(best) < len(reading.configs):
        note += " Each cell shows its best over the other parameters."
    title = f"{reading.metric.name} by {across.name} and {down.name}"
    return Chart(title, plots.figure([trace], max(340, 28 * min(height, 16)), **layout), note)


def _result(config: Config) -> str:
    if config.estimate:
        return wording.number(config.score) + ("" if config.can_win else " (missed)")
    return next((t.state for t in config.trials if not t.state.can_win), config.leader.state)


def _bars(reading: Reading) -> Chart:
    configs = reading.configs[:MOST_ROWS]
    colors = [
        plots.ACCENT if config is reading.winner else plots.PALE if config.can_win else plots.GREY
        for config in configs
    ]
    texts, scores = [], [config.score for config in configs if config.estimate]
    for config in configs:
        last = _last_score(reading, config)
        differs = last is not None and wording.number(last) != wording.number(config.score)
        texts.append(_result(config) + (f"  ({wording.number(last)})" if differs else ""))
    low, high = plots.usual_span(scores)
    lengths = [min(max(config.score, low), high) if config.estimate else None for config in configs]
    figure = plots.bar_rows(
        [reading.name(config) for config in configs], lengths, texts, colors, reading.metric.name
    )
    note = "The best epoch's score, with the last epoch's in brackets where it differs."
    return Chart("Results", figure, note + _left_out(reading.configs))


def _last_score(reading: Reading, config: Config) -> float | None:
    curves = [reading.curve(trial.number).get(reading.metric.name) for trial in config.trials]
    values = [curve[-1][1] for curve in curves if curve]
    return statistics.fmean(values) if values and config.estimate else None


def _variants(reading: Reading) -> Iterator[Block]:
    """Each variant at its best, which in a grid is in its best cell."""
    best: dict[str | None, Config] = {}
    for config in reading.configs:
        best.setdefault(config.leader.variant, config)
    rows: list[list[str | Amount]] = []
    for variant, config in best.items():
        changes = flatten(reading.spec.changes.get(variant, {}))
        described = ", ".join(f"{name} {wording.setting(value)}" for name, value in changes.items())
        score = wording.estimate(config.estimate) if config.can_win else _result(config)
        rows.append([reading.name(config), described, Amount(score), _change(reading, config)])
        if reading.parameters:
            change = config.leader.change
            baseline = "" if change is None else wording.number(config.score - change)
            rows[-1].insert(3, Amount(baseline))
    head = ["variant", "differs in", reading.metric.name, "change"]
    if reading.parameters:
        head.insert(3, f"{BASELINE} there")
    note = "Each in its best cell, against the baseline in that cell." if reading.parameters else ""
    yield Table(f"Each variant and the {BASELINE}", head, rows, note)
    changed = [(c, c.leader.change) for c in reading.configs if c.leader.change is not None]
    if shown := changed[:MOST_ROWS]:
        figure = plots.bar_rows(
            [reading.name(config) for config, _ in shown],
            [change for _, change in shown],
            [wording.signed(change) for _, change in shown],
            [plots.BETTER if reading.metric.loss(c) < 0 else plots.WORSE for _, c in shown],
            f"change in {reading.metric.name}",
        )
        yield Chart(f"Change from the {BASELINE}", figure, _left_out(changed))


def _change(reading: Reading, config: Config) -> Amount:
    change = config.leader.change
    if change is None:
        return Amount("")
    return Amount.of_change(wording.signed(change), -reading.metric.loss(change))


def _seeds(reading: Reading) -> Chart:
    groups = [
        (reading.name(c), c.estimate, [t.score for t in c.trials if t.score is not None])
        for c in reading.scored[:MOST_ROWS]
        if c.estimate
    ]
    figure = plots.intervals(reading.metric.name, groups)
    return Chart(f"Mean of {reading.spec.repeats} seeds", figure, _left_out(reading.scored))


def _left_out(items: Sequence[object]) -> str:
    return f" These are the best {MOST_ROWS} of {len(items):,}." if len(items) > MOST_ROWS else ""
