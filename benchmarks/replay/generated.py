"""Writes tables of made-up learning curves, of kinds that mislead early stopping.

python -m benchmarks.replay.generated FOLDER [--seed N]
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd

from .tasks import Array

CONFIGS = 600
KINDS = ("steady", "slow-starters", "late-drop", "overfitting", "noisy", "diverging")


def losses(kind: str, points: Array, epochs: int, random: np.random.Generator) -> Array:
    """Each curve falls to its config's floor at its config's pace. The first axis acts as lr."""
    count, width = points.shape
    optimum, weights = random.uniform(0.1, 0.95, width), random.dirichlet(np.ones(width))
    floor = 4 * (points - optimum) ** 2 @ weights + 0.04 * random.standard_normal(count)
    floor += 0.08 * np.sin(points @ random.normal(0, 5, width))
    floor = 0.3 + floor.clip(-0.2)[:, None]
    rate, capacity = points[:, :1], points[:, 1:2]
    pace = np.exp(random.uniform(1, 3) * (rate - 0.5) + 0.2 * random.standard_normal((count, 1)))
    if kind == "slow-starters":
        pace *= np.exp(3 * np.minimum(floor - 0.9, 0.3))
    done = np.arange(1, epochs + 1) / epochs
    curves = floor + (2.5 - floor).clip(0) * (1 + 15 * pace * done) ** -random.uniform(1.2, 2)
    if kind == "late-drop":
        curves += 0.9 * rate**2 * np.select([done < 0.5, done < 0.75], [1, 0.25], 0)
    if kind == "overfitting":
        curves += 1.2 * (1 - capacity) * np.log1p(pace * done**2 * 4)
    if kind == "diverging":
        lasts = np.where(rate > 0.6, random.exponential(0.3, (count, 1)) / rate**2, np.inf)
        curves[done > lasts] = np.nan
    return curves + (0.12 if kind == "noisy" else 0.01) * random.standard_normal(curves.shape)


def write(folder: Path, seed: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    families = {}
    for index, kind in enumerate(KINDS * 2):
        random = np.random.default_rng([seed, index])
        width, epochs = random.integers(2, 8), random.choice([12, 27, 40, 80])
        points, name = random.random((CONFIGS, width)), f"{kind}-{index // len(KINDS)}"
        table = pd.DataFrame(points).add_prefix("x")
        space = {column: {"low": 0, "high": 1, "log": False} for column in table}
        table["val_loss"] = list(losses(kind, points, epochs, random))
        table["epoch_seconds"] = np.exp(3 * points[:, -1])
        table.to_parquet(folder / f"{name}.parquet")
        about = {"kind": "generated", "metric": "val_loss", "space": space}
        families[name] = about | {"tasks": {str(seed): {"file": f"{name}.parquet"}}}
    (folder / "spaces.json").write_text(json.dumps(families))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    write(arguments.folder, arguments.seed)
