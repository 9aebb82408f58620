"""Tables of learning curves, and their split into a tuning half and a reported half."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Task:
    family: str
    name: str
    half: str
    """`tuning` or `reported`. Rung's defaults are chosen on the first alone."""
    points: Array
    """A row for each config, with every parameter scaled to 0..1."""
    losses: Array
    """A row for each config and a column for each epoch. Lower is better; NaN is divergence."""

    @property
    def epochs(self) -> int:
        return self.losses.shape[1]

    @property
    def parameters(self) -> list[str]:
        return [f"x{index}" for index in range(self.points.shape[1])]

    def regret(self, losses: Array) -> Array:
        """The gap to the table's best loss, where that of the median config is 1."""
        bests = np.nan_to_num(self.losses, nan=np.inf).min(axis=1)
        return (losses - bests.min()) / (np.median(bests) - bests.min())


def load_tasks(folder: Path) -> list[Task]:
    """The tasks that `spaces.json` lists. Sorted by name, they go to the two halves in turn."""
    tasks: list[Task] = []
    for family, about in sorted(json.loads((folder / "spaces.json").read_text()).items()):
        for name, entry in sorted(about["tasks"].items()):
            table = pd.read_parquet(folder / entry["file"])
            columns = [_scaled(table[p].to_numpy(float), r) for p, r in about["space"].items()]
            curves = np.stack(table[about["metric"]]).astype(float)
            losses = curves if "loss" in about["metric"] else -curves
            losses[np.logical_or.accumulate(~np.isfinite(losses), axis=1)] = np.nan
            half = ("tuning", "reported")[len(tasks) % 2]
            tasks.append(Task(family, name, half, np.column_stack(columns), losses))
    return tasks


def _scaled(values: Array, bounds: dict[str, Any]) -> Array:
    values = np.concatenate([[bounds["low"], bounds["high"]], values])
    if bounds.get("log_of_one_minus"):
        values = np.log(1 - values.clip(values[0], values[1]))
    elif bounds["log"]:
        values = np.log(values)
    return ((values[2:] - values[0]) / (values[1] - values[0])).clip(0, 1)
