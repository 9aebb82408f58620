"""One epoch on one thread: Rung's `image` trainable against baseline one's loop.

    python -m benchmarks.epochs.cpu --data PATH

This is what a long search on CPUs comes down to, with start-up left out. It counts processor time
and takes turns, so other work on the machine hardly moves the ratio.
"""

from __future__ import annotations

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch

from benchmarks.epochs.__main__ import prepare
from benchmarks.epochs.loops import Usual
from benchmarks.epochs.workloads import WORKLOADS, describe_data
from rung_trainables.image import ImageTrainable

ROUNDS = 5
TRIAL = {"lr": 1e-3, "dropout": 0.3}


def seconds(action: Callable[[], object]) -> float:
    began = time.process_time()
    action()
    return time.process_time() - began


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", default="cifar10", help="a folder of Parquet files")
    parser.add_argument("--train-size", type=int, default=1800)
    args = parser.parse_args()
    torch.set_num_threads(1)
    data = describe_data(args.data, args.train_size)
    with tempfile.TemporaryDirectory() as scratch:
        prepare(data, Path(scratch))
        for name, workload in WORKLOADS.items():
            usual = Usual(TRIAL | {"workload": name, "data": scratch, "loader_workers": 0})
            config = workload.constants | data | TRIAL
            rung, in_full = (ImageTrainable(config | {"mixed_precision": m}) for m in (True, False))
            if rung.device.type != "cpu":
                raise SystemExit("Hide the GPU first: CUDA_VISIBLE_DEVICES=")
            epochs = (usual.epoch, rung.step, in_full.step)
            rounds = [list(map(seconds, epochs)) for _ in range(1 + ROUNDS)][1:]
            theirs, *ours = zip(*rounds, strict=True)
            print(f"{workload.title}: baseline one {statistics.median(theirs):.2f} s")
            for name, times in zip(("Rung", "Rung in float32"), ours, strict=True):
                ratios = sorted(one / other for one, other in zip(theirs, times, strict=True))
                print(
                    f"  {name} {statistics.median(times):.2f} s, {statistics.median(ratios):.2f}x "
                    f"({ratios[0]:.2f} to {ratios[-1]:.2f})",
                    flush=True,
                )


if __name__ == "__main__":
    main()
