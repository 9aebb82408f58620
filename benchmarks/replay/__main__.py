"""Prints how soon Rung and other tuners find a good config in tables of learning curves.

Syne Tune is left out unless it is installed. To keep it in an environment of its own, run this
there with `--methods asha-cqr --cache DIR`, then here with the same `--cache`.
"""

import argparse
from pathlib import Path

from threadpoolctl import threadpool_limits

from .runs import METHODS, PEERS, regrets
from .tables import family_table, regret_table, speedup_table
from .tasks import load_tasks


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.replay", description=__doc__)
    parser.add_argument("curves", type=Path, help="a folder with spaces.json and Parquet tables")
    parser.add_argument("--half", choices=["reported", "tuning", "both"], default="reported")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=[*PEERS, "rung"])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--cqr-seeds", type=int, default=2, help="for ASHACQR, which is slow")
    parser.add_argument(
        "--cache", type=Path, help="keeps runs; delete a method's after changing it"
    )
    args = parser.parse_args()
    if not (args.curves / "spaces.json").is_file():
        parser.error(f"{args.curves} has no spaces.json")
    if min(args.seeds, args.cqr_seeds) < 1:
        parser.error("the number of seeds must be at least 1")

    tasks = [task for task in load_tasks(args.curves) if args.half in (task.half, "both")]
    results = {}
    with threadpool_limits(1):
        for name in args.methods:
            seeds = args.cqr_seeds if name == "asha-cqr" else args.seeds
            if (runs := regrets(name, tasks, seeds, args.cache)) is not None:
                results[name] = runs
    print(f"{len(tasks)} tasks, half: {args.half}", regret_table(results), sep="\n\n")
    if "rung" in results and results.keys() & PEERS:
        print(f"\n{speedup_table(results)}")
    if {"rung", "stock"} <= results.keys():
        print(f"\n{family_table(results, tasks)}")


if __name__ == "__main__":
    main()
