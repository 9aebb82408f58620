"""What a trial costs when it does nothing: Rung beside the stock stack, and Rung at scale.

python -m benchmarks.overhead [rate] [scale] [checkpoints] [workers]
"""

import argparse
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

HERE = Path(__file__).parent.resolve()
RUNG = [sys.executable, "-m", "rung"]
EPOCHS, METRICS, WORKERS = 10, 4, 2


@dataclass(frozen=True)
class Run:
    folder: Path
    seconds: float
    """From the first trial's start until the command has ended, with MLflow written."""
    whole_seconds: float
    driver_bytes: int
    spans: list[tuple[float, ...]]


@contextmanager
def timed(command: list[str], **spec: object) -> Iterator[Run]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        share = {"min": 0.0, "max": 1.0}
        spec["parameters"] = {"x": share, "y": share, "times": str(folder / "times")}
        spec |= {"metric": {"name": "val_loss", "goal": "minimize"}}
        (folder / "s.yaml").write_text(
            json.dumps({"epochs": EPOCHS, "concurrency": WORKERS, **spec})
        )
        (folder / "idle.py").write_bytes((HERE / "idle.py").read_bytes())
        env = {k: v for k, v in os.environ.items() if not k.startswith(("RUNG", "MLFLOW", "RAY"))}
        env |= {"RAY_USAGE_STATS_ENABLED": "0", "MLFLOW_DISABLE_TELEMETRY": "true"}
        began, peak = time.time(), 0
        with (folder / "output").open("w") as output:
            process = psutil.Popen(command, cwd=folder, env=env, stdout=output, stderr=output)
        while process.poll() is None:
            with suppress(psutil.Error, subprocess.TimeoutExpired):
                drivers = [p for p in process.children() if "rung.driver" in p.cmdline()]
                peak = max([peak, *(driver.memory_info().rss for driver in drivers)])
                process.wait(0.5)
        ended = time.time()
        if process.returncode:
            sys.exit((folder / "output").read_text())
        lines = (folder / "times").read_text().splitlines()
        spans = sorted(tuple(map(float, line.split())) for line in lines)
        yield Run(folder, ended - spans[0][0], ended - began, peak, spans)


@contextmanager
def empty_search(tool: str, trials: int) -> Iterator[Run]:
    """Runs the search, and checks that every point reached MLflow."""
    stock = [sys.executable, str(HERE / "stock.py"), str(trials)]
    spec = {"trainable": "idle.py:empty", "trials": trials, "early_stopping": "none"}
    spec["reuse_process"] = tool == "rung, reusing processes"
    with timed(stock if tool == "stock" else [*RUNG, "run", "s.yaml"], **spec) as run:
        with closing(sqlite3.connect(run.folder / "mlflow.db")) as database:
            query = "SELECT count(*) FROM metrics WHERE key GLOB '*loss' OR key GLOB '*accuracy'"
            (points,) = database.execute(query).fetchone()
        if points < trials * EPOCHS * METRICS:
            sys.exit(f"{tool} left MLflow with only {points} points")
        yield run


def rate(trials: int) -> None:
    rates = {}
    for tool in ("stock", "rung", "rung, reusing processes"):
        with empty_search(tool, trials) as run:
            rates[tool] = trials / run.seconds
            line = f"{tool}: {rates[tool]:.2f} trials/s ({rates[tool] / rates['stock']:.1f}x)"
            print(f"{line}; whole command {run.whole_seconds:.1f} s")


def scale() -> None:
    for trials in (500, 5000):
        with empty_search("rung", trials) as run:
            line = f"{trials} trials: {1000 * run.seconds / trials:.1f} ms each"
            line += f", driver {run.driver_bytes / 1e6:.0f} MB"
            for verb in ("trials", "status", "report"):
                began = time.time()
                subprocess.run([*RUNG, verb, "s"], cwd=run.folder, check=True, capture_output=True)
                line += f", `{verb}` {time.time() - began:.2f} s"
            print(line)


def checkpoints() -> None:
    """Counts until the first worker runs out of work, since one trial cannot keep two busy."""
    for stopping, trials in (("none", 6), ("asha", 27)):
        spec = {"trainable": "idle.py:Heavy", "trials": trials, "early_stopping": stopping}
        with timed([*RUNG, "run", "s.yaml"], **spec) as run:
            pairs = zip(run.spans, run.spans[1:], strict=False)
            overlaps = [(later[0], span[1]) for span, later in pairs if later[0] < span[1]]
            start, end = overlaps[0][0], overlaps[-1][1]
            busy = sum(max(0, min(b, end) - max(a, start)) for a, b in run.spans)
            share = busy / (WORKERS * (end - start))
            print(f"early_stopping {stopping}: workers train {share:.1%} of {end - start:.0f} s")


def workers(count: int = 64) -> None:
    """From the command until each of that many sleeping trials is in its first epoch."""
    spec = {"trainable": "idle.py:sleeper", "trials": count, "concurrency": count}
    spec |= {"resources": {"cpu": 1 / 64}, "early_stopping": "none", "method": "random"}
    with timed([*RUNG, "run", "s.yaml"], **spec, env={"WORKERS": count}) as run:
        first = run.whole_seconds - run.seconds
        last = first + run.spans[-1][0] - run.spans[0][0]
        print(f"{count} workers: the first trains after {first:.1f} s, the last after {last:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["rate", "scale", "checkpoints", "workers"])
    parser.add_argument("--trials", type=int, default=200, help="for the comparison")
    arguments = parser.parse_args()
    parts = {"rate": lambda: rate(arguments.trials), "scale": scale, "checkpoints": checkpoints}
    parts["workers"] = workers
    for part in arguments.parts:
        parts[part]()
