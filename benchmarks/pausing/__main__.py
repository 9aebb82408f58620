"""Whether fewer epochs are also fewer seconds: real searches, with their pauses paid for.

python -m benchmarks.pausing [--searches NAME ...] [--seeds 5] [--seconds 30]
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.pausing.noted import EPOCHS, SEARCHES

HERE = Path(__file__).parent.resolve()


def search(tool: str, kind: str, seed: int, seconds: int) -> np.ndarray:
    """A row for each epoch: when it ended, counted from the first, its seconds and its loss."""
    with tempfile.TemporaryDirectory() as name:
        folder, notes = Path(name), Path(name, "notes")
        shutil.copy(HERE / "noted.py", folder)
        spec = {
            "trainable": "noted.py:Noted",
            "metric": {"name": "val_loss", "goal": "minimize"},
            **{"trials": 1000, "epochs": EPOCHS, "seed": seed, "concurrency": 2},
            "parameters": SEARCHES[kind] | {"notes": str(notes)},
        }
        (folder / "s.yaml").write_text(json.dumps(spec))
        words = (
            [HERE / "stock.py", kind, str(seed)]
            if tool == "stock"
            else ["-m", "rung", "run", "s.yaml"]
        )
        env = os.environ | {"RAY_USAGE_STATS_ENABLED": "0"}
        with (folder / "output").open("w") as out:
            process = subprocess.Popen(
                [sys.executable, *words], cwd=name, env=env, stdout=out, stderr=out
            )
        while not notes.exists():
            if process.poll() is not None:
                sys.exit((folder / "output").read_text())
            time.sleep(0.1)
        time.sleep(seconds)
        process.terminate()
        process.wait()
        rows = np.loadtxt(notes)
    rows[:, 0] -= rows[0, 0]
    return rows[rows[:, 0] <= seconds]


def compare(kind: str, seeds: int, seconds: int) -> None:
    runs: dict[str, list[np.ndarray]] = {"stock": [], "rung": []}
    for seed in range(seeds):
        for tool, found in runs.items():
            found.append(search(tool, kind, seed, seconds))
    moments, curves = np.linspace(0, seconds, 121), {}
    print(f"{kind}, medians of {seeds} seeds")
    for tool, found in runs.items():
        best = [[np.nanmin(rows[rows[:, 0] <= moment, 2]) for moment in moments] for rows in found]
        curves[tool] = np.median(best, axis=0)
        busy = np.mean([rows[:, :2].min(1).sum() for rows in found]) / (2 * seconds)
        losses = ", ".join(f"{curves[tool][i]:.4f} at {moments[i]:g} s" for i in (30, 60, 120))
        print(f"  {tool}: best loss {losses}; workers train {busy:.0%} of the time")
    for index in (30, 60, 120):
        reached = moments[curves["rung"] <= curves["stock"][index]]
        when = f"at {reached[0]:g} s" if len(reached) else "never"
        print(f"  Rung reaches what stock has at {moments[index]:g} s: {when}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--searches", nargs="+", choices=SEARCHES, default=list(SEARCHES))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=30)
    arguments = parser.parse_args()
    for name in arguments.searches:
        compare(name, arguments.seeds, arguments.seconds)
