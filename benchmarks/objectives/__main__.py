"""Runs each objective under `study.optimize`, with its default sampler and pruner, and under Rung.

    python -m benchmarks.objectives [--seeds N] [--trials N]

Both have one worker and as many trials. Time is the processor's, inside the objective, and only
returned values count. `network` needs Debian's `dataset-fashion-mnist`.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import optuna
import torch
from threadpoolctl import threadpool_limits

import rung
from benchmarks.objectives import tasks

TASKS = ("network", "boosting")
Curve = tuple[np.ndarray, np.ndarray]
"""The training time after each step, and the best value returned by then."""


def with_optuna(task: str, trials: int, seed: int, journal: Path) -> None:
    os.environ["JOURNAL"] = str(journal)
    torch.manual_seed(seed)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    with threadpool_limits(1):
        study.optimize(getattr(tasks, task), trials)


def with_rung(task: str, trials: int, seed: int, journal: Path) -> None:
    spec = {"trainable": f"{tasks.__file__}:{task}", "metric": {"name": "loss", "goal": "minimize"}}
    settings = {"trials": trials, "seed": seed, "concurrency": 1, "env.JOURNAL": str(journal)}
    rung.run(spec, settings, progress=False)


def read(journal: Path) -> Curve:
    seconds, returned = np.loadtxt(journal).T
    return seconds.cumsum(), np.minimum.accumulate(np.where(np.isnan(returned), np.inf, returned))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--trials", type=int, default=40)
    args = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    torch.set_num_threads(1)
    print("| Task | Seed | Optuna: time, best | Rung: time, best | Rung at half of Optuna's time |")
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["RUNG_HOME"] = scratch
        os.chdir(Path(tasks.__file__).parent)
        for task in args.tasks:
            for seed in range(args.seeds):
                journals = [Path(scratch, f"{task}-{seed}-{side}") for side in "ab"]
                with_optuna(task, args.trials, seed, journals[0])
                with_rung(task, args.trials, seed, journals[1])
                theirs, ours = map(read, journals)
                ends = [f"{times[-1]:.0f} s, {best[-1]:.4f}" for times, best in (theirs, ours)]
                half = ours[1][ours[0] <= theirs[0][-1] / 2][-1]
                print(f"| {task} | {seed} | {' | '.join(ends)} | {half:.4f} |", flush=True)


if __name__ == "__main__":
    main()
