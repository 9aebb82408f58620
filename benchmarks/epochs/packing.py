"""Finds a baseline's best packing: how many trials at once, with how many loader workers each.

Running the whole search for every packing would take hours. So each is trained for a moment, and
the search's time is predicted from its rate, the rate of a trial alone, and the time to start.
"""

from __future__ import annotations

import math
import multiprocessing
import os
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from itertools import chain, repeat
from threading import Barrier
from typing import Any, NamedTuple

import torch

from benchmarks.epochs.loops import LOOPS
from benchmarks.epochs.workloads import WORKLOADS

PROBE_SECONDS = 1.0
START_SECONDS = 5.0  # about what a new actor needs for its imports and a CUDA context
ASHA_EPOCHS_A_TRIAL = 5  # about what stopping ASHA spends
CORES = len(os.sched_getaffinity(0))


class Packing(NamedTuple):
    at_once: int
    loader_workers: int


def candidates(job: dict[str, Any]) -> list[Packing]:
    """On a GPU, loaders get the cores once and twice over, which helps the last trials."""
    counts = (2, 4, 8, 16) if WORKLOADS[job["workload"]].samples else (2, 3, 5, 9)
    counts_here = sorted({min(count, CORES, job["trials"]) for count in counts})
    if job["baseline"] == "two":
        return [Packing(count, 0) for count in counts_here]
    if not torch.cuda.is_available():
        return [Packing(count, workers) for count in counts_here for workers in (0, 1)]
    return [
        Packing(count, math.ceil(times * CORES / count))
        for count in counts_here[-3:]
        for times in (1, 2)
    ]


class Prober:
    """Keeps its processes between probes, since each takes seconds to start."""

    def __init__(self, pool: ProcessPoolExecutor, manager: Any) -> None:
        self._pool, self._manager = pool, manager

    def best(self, job: dict[str, Any], rows: int) -> Packing:
        """The packing with the least predicted time, for epochs of `rows` images."""
        workload, predicted = WORKLOADS[job["workload"]], {}
        packings = candidates(job)
        together = {packing: self._rate(job, packing) for packing in reversed(packings)}
        workers = {packing.loader_workers for packing in packings}
        alone = {count: self._rate(job, Packing(1, count)) for count in workers}
        for packing in packings:
            waves = math.ceil(job["trials"] / packing.at_once)
            if workload.samples:  # It ends with one trial training to the end by itself.
                shared, last = job["trials"] * ASHA_EPOCHS_A_TRIAL, job["epochs"]
            else:
                shared, last = job["trials"] * job["epochs"], 0
            seconds = rows * (shared / together[packing] + last / alone[packing.loader_workers])
            seconds += START_SECONDS * (1 if job["baseline"] == "two" else waves)
            predicted[packing] = seconds
            print(
                f"  {job['workload']}, baseline {job['baseline']}, {packing}: "
                f"{together[packing]:,.0f} images/s, predicting {seconds:.0f} s",
                flush=True,
            )
        return min(predicted, key=lambda packing: predicted[packing])

    def _rate(self, job: dict[str, Any], packing: Packing) -> float:
        config = job | packing._asdict() | {"lr": 1e-3, "dropout": 0.3}
        start = self._manager.Barrier(packing.at_once, timeout=120)
        probes = [self._pool.submit(_probe, config, start) for _ in range(packing.at_once)]
        return sum(probe.result() for probe in probes)


@contextmanager
def prober() -> Iterator[Prober]:
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(min(CORES, 16), context) as pool:
        yield Prober(pool, manager)


def _probe(config: dict[str, Any], start: Barrier) -> float:
    """Images a second, beside the others that wait at `start`."""
    torch.set_num_threads(max(1, CORES // config["at_once"]))
    torch.backends.cudnn.benchmark = False
    loop = LOOPS[config["baseline"]](config)
    batches = chain.from_iterable(map(loop.batches, repeat("train")))
    loop.learn(*next(batches)).tolist()
    start.wait()
    for _ in range(2 * config["loader_workers"]):  # These were fetched during the wait.
        loop.learn(*next(batches)).tolist()
    began, images = time.monotonic(), 0
    while not images or time.monotonic() - began < PROBE_SECONDS:
        inputs, labels = next(batches)
        sums = loop.learn(inputs, labels)
        images += len(labels)
    sums.tolist()
    return images / (time.monotonic() - began)
