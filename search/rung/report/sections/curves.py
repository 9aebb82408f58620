"""Training and validation curves, for whichever trials the reader ticks."""

from collections.abc import Sequence
from typing import Any

from rung.report import plots
from rung.report.blocks import Section, Widget
from rung.report.derived import Derived
from rung.report.pairs import Pair, pairs
from rung.report.reading import Curve, Reading
from rung.results.types import TrialResult
from rung.trial import State

MOST_VALUES = 400_000
"""Curves go into the file, best trial first, until they hold this many values."""
MOST_CHARTS = 12


def curves(reading: Reading, derived: Sequence[Derived]) -> Section:
    trained = [(c, t) for c in reading.configs for t in c.trials if t.epochs]
    if not trained:
        return Section("Curves")
    leaders = [config.leader for config in reading.configs if config.leader.epochs]
    show_all = (reading.is_grid or not reading.is_search) and len(leaders) <= 12
    shown = leaders if show_all else leaders[:5]
    series, room = {}, MOST_VALUES
    for config, trial in trained:
        if room > 0 or trial in shown:
            curve = reading.curve(trial.number)
            series[str(trial.number)] = _series(reading.trial_name(config, trial), trial, curve)
            room -= sum(map(len, curve.values()))
    lead = "Solid lines are validation and dotted lines training. A dot marks the best epoch, "
    lead += "and a cross where a trial was cut short. Tick trials in the leaderboard to add them"
    lead += "." if len(series) == len(trained) else f"; this file holds the best {len(series):,}."
    offered = [str(trial.number) for trial in shown]
    for run in derived:
        if run.reading is not reading and run.kind != "ensemble" and run.reading.trials:
            trial = run.reading.trials[0]
            series[run.title] = _series(run.title, trial, run.reading.curve(trial.number))
            offered.append(run.title)
    names = [  # What is reported only once, such as a latency, has no curve.
        name
        for one in series.values()
        for name, values in one["metrics"].items()
        if (len(values["y"]) > 1 and name != "epoch") or name == reading.metric.name
    ]
    data = {
        "series": series,
        "offered": offered,
        "shown": offered[: len(shown)],
        "charts": _charts(reading, names),
    }
    return Section("Curves", [Widget("curves", data)], lead)


def _series(name: str, trial: TrialResult, curve: Curve) -> dict[str, Any]:
    is_cut = trial.state not in (State.COMPLETED, State.RUNNING)
    name += f" ({trial.state.replace('_', ' ')})" if is_cut else ""
    metrics = {}
    for metric, points in curve.items():
        values: dict[str, Any] = {"y": [plots.finite(value) for _, value in points]}
        if any(epoch != count for count, (epoch, _) in enumerate(points, 1)):
            values["x"] = [round(epoch, 6) for epoch, _ in points]
        metrics[metric] = values
    return {
        "name": name,
        "label": plots.label(name, 80),
        "best": trial.best_epoch and round(trial.best_epoch, 6),
        "isCut": is_cut,
        "metrics": metrics,
    }


def _charts(reading: Reading, names: Sequence[str]) -> list[dict[str, Any]]:
    """The objective's chart, those with two splits, and then the rest, which are drawn small."""

    def is_objective(pair: Pair) -> bool:
        return reading.metric.name in (pair.main, pair.training)

    ordered = sorted(pairs(names), key=lambda pair: (not is_objective(pair), not pair.training))
    return [
        {
            "title": f"{pair.main} and {pair.training}" if pair.training else pair.main,
            "main": pair.main,
            "training": pair.training,
            "minor": not (pair.training or is_objective(pair)),
        }
        for pair in ordered[:MOST_CHARTS]
    ]
