"""Trials and curves as flat columns, for data frames, CSV and Parquet."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from rung.params import flatten
from rung.results.types import TrialResult
from rung.trial import Report

Columns = dict[str, list[Any]]


def trial_columns(trials: Iterable[TrialResult]) -> Columns:
    """A row for each trial, with names such as `params.lr` and `metrics.val_loss`."""
    rows = []
    for trial in trials:
        row = {**vars(trial), "state": trial.state.value}
        row["over_seeds"] = asdict(trial.over_seeds) if trial.over_seeds else {}
        del row["schedule"]
        nested = {key: row.pop(key) for key in ("params", "metrics", "over_seeds")}
        rows.append(row | flatten({key: value for key, value in nested.items() if value}))
    return _columns(rows, ("number", "state", "score"))


def curve_columns(curves: Iterable[tuple[TrialResult, Sequence[Report]]]) -> Columns:
    """A row for each report, with its trial's parameters."""
    rows = []
    for trial, curve in curves:
        lasting = {"state": trial.state.value, "variant": trial.variant}
        lasting |= flatten(trial.params, "params.")
        rows += [
            {"number": trial.number, "epoch": r.epoch, **flatten(r.metrics, "metrics."), **lasting}
            for r in curve
        ]
    return _columns(rows, ("number", "epoch"))


def _columns(rows: list[dict[str, Any]], if_empty: Iterable[str]) -> Columns:
    names = dict.fromkeys(name for row in rows for name in row) or if_empty
    return {name: [row.get(name) for row in rows] for name in names}
