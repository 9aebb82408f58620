"""Times the image trainable on the networks of studies A and B, and on the fast recipe's.

    python -m benchmarks.step --data cifar10 SECTION

modes    seconds an epoch with the defaults, and with each of the GPU's settings off
compile  the same with torch.compile under the graph; the first epoch includes compiling
legs     what a warm worker pays to rebuild and resume a trial, with and without its kept graph
packing  epochs a second with several trials on one card, as processes and as streams

An epoch includes validation. Under NVIDIA's MPS, `packing` measures what that gains.
"""

from __future__ import annotations

import argparse
import copy
import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from threading import Barrier
from typing import Any

import torch

from benchmarks import figures
from rung_trainables.image import ImageTrainable

Config = dict[str, Any]

NETWORKS: dict[str, Config] = {
    "A": {"dropout": 0.5},
    "B": {
        "depth": 6,
        "batch_norm": True,
        "feature_dropout": 0.5,
        "dense": 256,
        "dropout": 0.3,
        "weight_decay": 1e-4,
        "batch_size": 200,
        "augment": {"crop": 4, "flip": True},
    },
    "fast": {"recipe": "fast"},
}
MODES: dict[str, Config] = {
    "defaults": {},
    "eager": {"cuda_graph": False},
    "no autotuner": {"autotune": False},
    "float32": {"mixed_precision": False},
}


def seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def show(**found: Any) -> None:
    figures.keep(**found)
    print(*(f"{k} {v:.4g}" if isinstance(v, float) else v for k, v in found.items()), sep=", ")


def time_epochs(config: Config, compiled: bool = False) -> dict[str, float]:
    torch.set_num_threads(1)
    trainable = ImageTrainable(config)
    if compiled:
        trainable.model.compile()
    first = seconds(trainable.step)
    later = statistics.median(seconds(trainable.step) for _ in range(config["epochs"]))
    return {"first_epoch": first, "epoch": later}


def modes(networks: dict[str, Config], args: argparse.Namespace) -> None:
    """The autotuner's absence gets a process of its own, since cuDNN remembers each choice."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as untuned:
        for name, config in networks.items():
            for mode, changes in MODES.items():
                timing = partial(time_epochs, config | changes)
                found = untuned.submit(timing).result() if "autotune" in changes else timing()
                show(network=name, mode=mode, **found)


def compiled(networks: dict[str, Config], args: argparse.Namespace) -> None:
    for name, config in networks.items():
        show(network=name, mode="compiled", **time_epochs(config, compiled=True))


def legs(networks: dict[str, Config], args: argparse.Namespace) -> None:
    for name, config in networks.items():
        state = copy.deepcopy(warmed(config).state_dict())
        for mode in ("captured again", "graph kept"):
            samples = [leg(config, state, mode == "graph kept") for _ in range(args.epochs + 1)]
            build, load, first = map(statistics.median, zip(*samples[1:], strict=True))
            show(network=name, mode=mode, build=build, load=load, first_epoch_extra=first)


def leg(config: Config, state: dict[str, Any], keep: bool) -> tuple[float, float, float]:
    started = time.perf_counter()
    trainable = ImageTrainable(config)
    build = time.perf_counter() - started
    load = seconds(partial(trainable.load_state_dict, state))
    extra = seconds(trainable.step) - seconds(trainable.step)
    if keep:
        trainable.close()
    return build, load, extra


def packing(networks: dict[str, Config], args: argparse.Namespace) -> None:
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(max(args.trials), context) as processes:
        for name, config in networks.items():
            for count in sorted(args.trials, reverse=True):
                in_process = partial(train_in_process, config, manager.Barrier(count, timeout=120))
                jobs = [processes.submit(in_process) for _ in range(count)]
                by_processes = args.epochs * rate([job.result() for job in jobs])

                trainables = [warmed(config) for _ in range(count)]
                with ThreadPoolExecutor(count) as threads:
                    spans = threads.map(partial(train_together, Barrier(count)), trainables)
                    by_streams = args.epochs * rate(list(spans))
                show(network=name, trials=count, as_processes=by_processes, as_streams=by_streams)


def warmed(config: Config) -> ImageTrainable:
    trainable = ImageTrainable(config)
    trainable.step()
    return trainable


def train_in_process(config: Config, start: Barrier) -> tuple[float, float]:
    torch.set_num_threads(1)
    return train_together(start, warmed(config))


def train_together(start: Barrier, trainable: ImageTrainable) -> tuple[float, float]:
    """Trains on a stream of its own once all are ready. Returns when it began and ended."""
    with torch.cuda.stream(torch.cuda.Stream()) if torch.cuda.is_available() else nullcontext():
        start.wait()
        began = time.monotonic()
        for _ in range(trainable.settings.epochs):
            trainable.step()
        return began, time.monotonic()


def rate(spans: list[tuple[float, float]]) -> float:
    starts, ends = zip(*spans, strict=True)
    return float(len(spans) / (max(ends) - min(starts)))


def main() -> None:
    sections = {"modes": modes, "compile": compiled, "legs": legs, "packing": packing}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("section", choices=sections)
    parser.add_argument("--data", default="cifar10")
    parser.add_argument("--train-size", type=int)
    parser.add_argument("--epochs", type=int, default=3, help="timed for each figure")
    parser.add_argument("--trials", type=int, nargs="+", default=[1, 2, 4, 8], help="at once")
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=list(NETWORKS))
    args = parser.parse_args()

    torch.set_num_threads(1)
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else "CPU, one thread"
    print(f"{device}, torch {torch.__version__}")
    shared = {"data": args.data, "train_size": args.train_size, "epochs": args.epochs}
    sections[args.section]({name: NETWORKS[name] | shared for name in args.networks}, args)


if __name__ == "__main__":
    main()
