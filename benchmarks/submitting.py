"""Submits many searches to one head, one after another, and follows its memory.

    tests/offline python -m benchmarks.submitting [--searches 100] [--seconds 600] [--drain]

Each has two trials of that many seconds, so by default nearly all of them wait.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

import rung

SPEC = """
trainable: sleeper.py:train
metric: {name: loss, goal: minimize}
trials: 2
parameters: {x: {min: 0.0, max: 1.0}, seconds: %s}
"""
CODE = """
import time
def train(config):
    time.sleep(config["seconds"])
    return config["x"]
"""


def held(home: str) -> int:
    """The proportional set size of all that runs from this home, but for this process."""
    total = 0
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("RUNG_HOME") == home or "ray::" in process.name():
                total += process.memory_full_info().pss
    return total


def measure(folder: Path, args: argparse.Namespace) -> None:
    (folder / "s.yaml").write_text(SPEC % args.seconds)
    (folder / "sleeper.py").write_text(CODE)
    sizes, times = [held(str(folder))], []

    def watch() -> None:
        while True:
            time.sleep(3)
            sizes.append(held(str(folder)))

    threading.Thread(target=watch, daemon=True).start()
    for number in range(args.searches):
        began = time.monotonic()
        command = [sys.executable, "-m", "rung", "submit", folder / "s.yaml", f"name=n{number}"]
        subprocess.run(command, check=True, capture_output=True)
        times.append(time.monotonic() - began)
    while args.drain and any(status.state == "running" for status in rung.searches()):
        time.sleep(3)
    print(f"submit: median {statistics.median(times):.1f} s, longest {max(times):.1f} s")
    print(f"over 3 s: numbers {[n for n, seconds in enumerate(times, 1) if seconds > 3]}")
    print(f"memory: {sizes[0] / 1e9:.2f} GB idle, {max(sizes) / 1e9:.2f} GB at most")
    print("states:", dict(Counter(str(status.state) for status in rung.searches())))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--searches", type=int, default=100)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--drain", action="store_true", help="wait for all to end")
    with tempfile.TemporaryDirectory() as name:
        os.environ["RUNG_HOME"] = str(Path(name).resolve())
        cluster = rung.up(cpus=2, gpus=0)
        os.environ["RAY_ADDRESS"] = cluster.jobs_address
        os.environ["MLFLOW_TRACKING_URI"] = str(cluster.tracking_uri)
        try:
            measure(Path(name).resolve(), parser.parse_args())
        finally:
            rung.down()


if __name__ == "__main__":
    main()
