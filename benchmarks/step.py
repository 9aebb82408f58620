"""Times the image trainable on the networks of studies A and B.

    python benchmarks/step.py --data cifar10 [modes] [compile] [legs] [packing]

modes    seconds an epoch, eager and as a CUDA graph
compile  the same with torch.compile under the graph; the first epoch includes compiling
legs     what a warm worker pays to rebuild and resume a trial
packing  epochs a second with 1, 2, 4 and 8 trials on one card, as processes and as streams

An epoch includes validation. Without a GPU, pass `--train-size 2000` and leave out `packing`.
"""

from __future__ import annotations

import argparse
import copy
import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from threading import Barrier
from typing import Any

import torch

from rung_trainables.image import ImageTrainable

Config = dict[str, Any]

STUDIES: dict[str, Config] = {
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
}
PACKINGS = (1, 2, 4, 8)
EPOCHS = 3


def seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def report_epochs(name: str, trainable: ImageTrainable) -> None:
    first = seconds(trainable.step)
    later = statistics.median(seconds(trainable.step) for _ in range(EPOCHS))
    print(f"{name:20} first epoch {first:7.3f} s, then {later:.3f} s", flush=True)


def modes(studies: dict[str, Config]) -> None:
    for study, config in studies.items():
        report_epochs(f"{study} eager", ImageTrainable(config | {"cuda_graph": False}))
        report_epochs(f"{study} graph", ImageTrainable(config))


def compiled(studies: dict[str, Config]) -> None:
    for study, config in studies.items():
        trainable = ImageTrainable(config)
        trainable.train_step.model = torch.compile(trainable.model)  # type: ignore[assignment]
        report_epochs(f"{study} compile + graph", trainable)


def legs(studies: dict[str, Config]) -> None:
    for study, config in studies.items():
        paused = ImageTrainable(config)
        paused.step()
        state = copy.deepcopy(paused.state_dict())
        samples = [leg(config, state) for _ in range(5)]
        build, load, first = map(statistics.median, zip(*samples, strict=True))
        print(
            f"{study} build {build * 1e3:.0f} ms, load {load * 1e3:.0f} ms, "
            f"first epoch {first * 1e3:.0f} ms longer than the second",
            flush=True,
        )


def leg(config: Config, state: dict[str, Any]) -> tuple[float, float, float]:
    started = time.perf_counter()
    trainable = ImageTrainable(config)
    build = time.perf_counter() - started
    load = seconds(partial(trainable.load_state_dict, state))
    return build, load, seconds(trainable.step) - seconds(trainable.step)


def packing(studies: dict[str, Config]) -> None:
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(max(PACKINGS), context) as processes:
        for study, config in studies.items():
            for count in reversed(PACKINGS):
                in_process = partial(train_in_process, config, manager.Barrier(count, timeout=120))
                jobs = [processes.submit(in_process) for _ in range(count)]
                by_processes = epochs_a_second([job.result() for job in jobs])

                trainables = [warmed(config) for _ in range(count)]
                with ThreadPoolExecutor(count) as threads:
                    spans = threads.map(partial(train_together, Barrier(count)), trainables)
                    by_streams = epochs_a_second(list(spans))
                print(
                    f"{study} x{count}: {by_processes:5.2f} epochs/s as processes, "
                    f"{by_streams:5.2f} as streams",
                    flush=True,
                )


def warmed(config: Config) -> ImageTrainable:
    trainable = ImageTrainable(config)
    trainable.step()
    return trainable


def train_in_process(config: Config, start: Barrier) -> tuple[float, float]:
    torch.set_num_threads(1)
    return train_together(start, warmed(config))


def train_together(start: Barrier, trainable: ImageTrainable) -> tuple[float, float]:
    """Trains on a stream of its own once all are ready. Returns when it began and ended."""
    with torch.cuda.stream(torch.cuda.Stream()):
        start.wait()
        began = time.monotonic()
        for _ in range(EPOCHS):
            trainable.step()
        return began, time.monotonic()


def epochs_a_second(spans: list[tuple[float, float]]) -> float:
    starts, ends = zip(*spans, strict=True)
    return float(EPOCHS * len(spans) / (max(ends) - min(starts)))


def main() -> None:
    sections = {"modes": modes, "compile": compiled, "legs": legs, "packing": packing}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sections", nargs="*", default=list(sections), help="default: all")
    parser.add_argument("--data", default="cifar10")
    parser.add_argument("--train-size", type=int)
    parser.add_argument("--studies", nargs="+", choices=STUDIES, default=list(STUDIES))
    args = parser.parse_args()
    if not set(args.sections) <= set(sections):
        parser.error(f"sections are: {', '.join(sections)}")

    torch.set_num_threads(1)
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else "CPU, one thread"
    print(f"{device}, torch {torch.__version__}")
    shared = {"data": args.data, "train_size": args.train_size}
    for name in args.sections:
        sections[name]({study: STUDIES[study] | shared for study in args.studies})


if __name__ == "__main__":
    main()
