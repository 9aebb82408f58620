"""Every trial as a row of text. The page's script pages, sorts and filters them."""

from collections import Counter
from collections.abc import Callable

from rung.report import wording
from rung.report.blocks import Section, Widget
from rung.report.findings import last_line
from rung.report.reading import Config, Reading
from rung.results.types import TrialResult

MOST_METRICS = 8

Column = tuple[str, str, Callable[[Config, TrialResult], str]]
"""A heading, a kind (`number`, `score`, `text` or `state`) and the text of a cell."""


def leaderboard(reading: Reading) -> Section:
    if not reading.trials:
        return Section("Leaderboard")
    columns = [*_standing(reading), *_settings(reading), *_measurements(reading)]
    data = {
        "columns": [{"name": name, "kind": kind} for name, kind, _ in columns],
        "rows": [
            {"trial": str(trial.number), "cells": [cell(config, trial) for _, _, cell in columns]}
            for config in reading.configs
            for trial in config.trials
        ],
    }
    direction = "Higher" if reading.metric.goal == "maximize" else "Lower"
    lead = f"{direction} {reading.metric.name} is better. Metrics are from each trial's best epoch."
    return Section("Leaderboard", [Widget("leaderboard", data)], lead)


def _standing(reading: Reading) -> list[Column]:
    columns: list[Column] = [
        ("rank", "number", lambda c, t: str(c.place + 1) if c.can_win else wording.NOTHING),
        ("trial", "number", lambda c, t: str(t.number)),
        ("state", "state", lambda c, t: t.state.value),
        (reading.metric.name, "score", lambda c, t: wording.number(t.score)),
    ]
    if any(len(config.trials) > 1 for config in reading.configs):
        columns += [
            ("mean of seeds", "score", lambda c, t: reading.score(c)),
            ("seed", "number", lambda c, t: str(reading.spec.config(t.params)["seed"])),
        ]
    if reading.changes:
        changes = {place: wording.change(change) for place, change in reading.changes.items()}
        columns.append(("change", "number", lambda c, t: changes.get(c.place, "")))
    if reading.front:
        front = {config.place for config in reading.front}
        columns.append(("Pareto", "text", lambda c, t: "front" if c.place in front else ""))
    if reading.spec.constraints:
        columns.append(("constraints", "state", lambda c, t: _compliance(t)))
    return columns


def _compliance(trial: TrialResult) -> str:
    return "" if trial.score is None else "met" if trial.feasible else "missed"


def _settings(reading: Reading) -> list[Column]:
    def column(name: str, texts: list[str]) -> Column:
        return name, "text", lambda c, t: texts[c.place]

    columns = [column(axis.name, axis.texts) for axis in reading.axes]
    if not reading.is_search:
        columns.insert(0, ("from", "text", lambda c, t: t.variant or ""))
    return columns


def _measurements(reading: Reading) -> list[Column]:
    def column(name: str) -> Column:
        return name, "number", lambda c, t: wording.number(t.metrics.get(name))

    def pace(trial: TrialResult) -> str:
        return f"{trial.seconds / trial.epochs:,.2f}" if trial.epochs else wording.NOTHING

    reported = Counter(name for trial in reading.trials for name in trial.metrics)
    names = dict.fromkeys([*reading.spec.goal.names, *(n for n, _ in reported.most_common())])
    shown = {reading.metric.name, "seconds", *(axis.name for axis in reading.axes)}
    columns: list[Column] = [
        ("best epoch", "number", lambda c, t: wording.epoch(t.best_epoch)),
        ("epochs", "number", lambda c, t: wording.epoch(t.epochs)),
        ("s / epoch", "number", lambda c, t: pace(t)),
        *[column(name) for name in names if name not in shown][:MOST_METRICS],
    ]
    if any(trial.error for trial in reading.trials):
        columns.append(("error", "text", lambda c, t: last_line(t.error) if t.error else ""))
    return columns
