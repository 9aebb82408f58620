"""Kills parts of a cluster at seeded random moments while it searches, then audits the result.

    tests/offline python -m benchmarks.chaos [--kills 50] [--seed 0] [--form generator]

It uses the default ports, hence the network namespace. It exits with 1 if any check fails, and
then keeps its folder, logs included.
"""

import argparse
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.chaos.audit import audit
from benchmarks.chaos.stage import Kill, Stage

TARGETS = {
    "driver": 12,
    "worker": 14,
    "tracking server": 10,
    "worker node": 5,
    "mirror": 4,
    "job": 3,
    "whole cluster": 2,
}
"""How many of every 50 kills hit each."""
SIZE_PER_KILL = {"generator": 7, "class": 7, "group": 4, "pbt": 4}
"""Trials or, for a population, each member's epochs."""


def wreak(stage: Stage, count: int, rng: random.Random) -> list[Kill]:
    """Most kills come some epochs after the last. One in five comes during the recovery."""
    deck = [target for target, copies in TARGETS.items() for _ in range(copies)]
    targets = rng.sample(deck * -(-count // len(deck)), count)
    kills = []
    for target in targets:
        is_soon = rng.random() < 0.2
        epochs, seconds = (0, rng.uniform(0, 8)) if is_soon else (rng.randint(1, 12), rng.random())
        choice = rng.random()
        stage.await_epochs(epochs)
        time.sleep(seconds)
        kills.append(stage.kill(target, choice))
        print(f"{len(kills):3} {target:16} at epoch {len(stage.journal())}", flush=True)
    return kills


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--form", choices=SIZE_PER_KILL, default="generator")
    options = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="chaos", dir="/tmp"))  # Socket paths must be short.
    trials, began = SIZE_PER_KILL[options.form] * options.kills, time.monotonic()
    print(f"Working in {folder}", flush=True)
    with Stage(folder) as stage:
        stage.submit(trials, options.seed, options.form)
        kills = wreak(stage, options.kills, random.Random(options.seed))
        stage.await_end()
        facts, faults = audit(stage, kills, trials, options.form)
    print(f"\nkills: {dict(Counter(kill.target for kill in kills))}")
    facts |= {"times `rung resume` was needed": stage.resumes}
    facts |= {"minutes": round((time.monotonic() - began) / 60, 1)}
    for name, value in facts.items():
        print(f"{name}: {value}")
    for name, found in faults.items():
        print(f"{name}: {len(found)}", *found[:10])
    if any(faults.values()):
        return 1
    shutil.rmtree(folder)
    return 0


if __name__ == "__main__":
    sys.exit(main())
