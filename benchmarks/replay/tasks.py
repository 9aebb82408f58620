"""Tables of learning curves."""

import json
from dataclasses import dataclass
from functools import cached_property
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
    points: Array
    """A row for each config, with every parameter scaled to 0..1."""
    losses: Array
    """A row for each config and a column for each epoch. Lower is better; NaN is divergence."""
    seconds: Array | None = None
    """What an epoch of each config takes, if the table says."""

    @property
    def epochs(self) -> int:
        return self.losses.shape[1]

    @property
    def parameters(self) -> list[str]:
        return [f"x{index}" for index in range(self.points.shape[1])]

    def regret(self, losses: Array) -> Array:
        """The gap to the table's best loss, where that of the median config is 1."""
        return (losses - self._bests.min()) / (np.median(self._bests) - self._bests.min())

    @cached_property
    def _bests(self) -> Array:
        return np.nan_to_num(self.losses, nan=np.nanmax(self.losses)).min(axis=1)


def load_tasks(folder: Path) -> list[Task]:
    """The tasks that `spaces.json` lists, each named after its family and itself."""
    tasks: list[Task] = []
    for family, about in sorted(json.loads((folder / "spaces.json").read_text()).items()):
        for name, entry in sorted(about["tasks"].items()):
            table = pd.read_parquet(folder / entry["file"])
            columns = [_scaled(table[p].to_numpy(float), r) for p, r in about["space"].items()]
            curves = np.stack(table[about["metric"]]).astype(float)
            losses = curves if "loss" in about["metric"] else -curves
            losses[np.logical_or.accumulate(~np.isfinite(losses), axis=1)] = np.nan
            is_timed = "epoch_seconds" in table and table["epoch_seconds"].notna().all()
            seconds = table["epoch_seconds"].map(np.mean).to_numpy(float) if is_timed else None
            points = np.column_stack(columns)
            tasks.append(Task(family, f"{family}_{name}", points, losses, seconds))
    return tasks


def _scaled(values: Array, bounds: dict[str, Any]) -> Array:
    values = np.concatenate([[bounds["low"], bounds["high"]], values])
    if bounds.get("log_of_one_minus"):
        values = np.log(1 - values.clip(values[0], values[1]))
    elif bounds["log"]:
        values = np.log(values)
    return ((values[2:] - values[0]) / (values[1] - values[0] or 1)).clip(0, 1)
