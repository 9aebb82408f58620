"""Prints how soon Rung and other tuners find a good config in tables of learning curves.

Syne Tune's tuners are slow, and need environments of their own. Run each there once with
`--cache DIR`, then give the same `--cache` here.
"""

import argparse
import json
from fnmatch import fnmatch
from pathlib import Path

from .runs import METHODS, PEERS, regrets
from .simulation import Setting
from .tables import Tables
from .tasks import load_tasks


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.replay", description=__doc__)
    parser.add_argument("curves", type=Path, help="a folder with spaces.json and Parquet tables")
    parser.add_argument("--tasks", default="*", help="a pattern for their names, such as 'nmt*'")
    parser.add_argument(
        "--methods", nargs="+", choices=METHODS, default=["stock", "random-asha", "rung"]
    )
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--workers", type=int, default=Setting.workers)
    parser.add_argument("--trainings", type=int, default=Setting.trainings, help="the budget")
    parser.add_argument(
        "--in-seconds", action="store_true", help="count each epoch's time, in tables that have it"
    )
    parser.add_argument("--cache", type=Path, help="keeps the runs of other tuners")
    parser.add_argument("--json", action="store_true", help="print each task's mean regret")
    args = parser.parse_args()
    if not (args.curves / "spaces.json").is_file():
        parser.error(f"{args.curves} has no spaces.json")
    if min(args.seeds, args.workers, args.trainings) < 1 or args.trainings % 4:
        parser.error("seeds and workers must be at least 1, and trainings a multiple of 4")
    return args


def main() -> None:
    args = parse()
    setting = Setting(args.workers, args.trainings, args.in_seconds)
    tasks = [task for task in load_tasks(args.curves) if fnmatch(task.name, args.tasks)]
    tasks = [task for task in tasks if task.seconds is not None or not args.in_seconds]
    if not tasks:
        raise SystemExit(f"{args.curves} has no such task")
    runs = {m: regrets(m, tasks, args.seeds, setting, args.cache) for m in args.methods}
    results = {name: run for name, run in runs.items() if run is not None}
    tables = Tables(results, tasks, setting)
    if args.json:
        print(json.dumps({"regret": tables.by_task()}))
        return
    print(f"{len(tasks)} tasks, {setting.workers} workers", tables.regret(), sep="\n\n")
    if "rung" in results and results.keys() & PEERS:
        print(f"\n{tables.speedup()}")
    if {"rung", "stock"} <= results.keys():
        print(f"\n{tables.families()}")


if __name__ == "__main__":
    main()
