"""The stages, the most telling first. Each takes the data's path, and whether to rehearse."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

_GPU_TESTS = ["pytest", "-q", "-m", "gpu", "-p", "no:cacheprovider"]


class Step(NamedTuple):
    name: str
    seconds: int
    """The time that earlier steps must leave for it."""
    words: list[str]
    """What follows `python -m`."""


def kernels(data: str, rehearse: bool) -> list[Step]:
    """Needs none of Ray, Optuna and MLflow."""
    tests = ["--confcutdir", "tests/trainables", "tests/trainables/test_cuda.py"]
    small = ["--train-size", "400", "--epochs", "1", "--trials", "1", "2"] if rehearse else []

    def timing(section: str, seconds: int, *networks: str) -> Step:
        words = ["benchmarks.step", section, "--data", data, "--networks", *networks, *small]
        return Step(section, seconds, words)

    return [
        Step("tests", 120, [*_GPU_TESTS, *tests]),
        timing("modes", 70, "A", "B", "fast"),
        timing("legs", 25, "A", "B", "fast"),
        timing("packing", 70, "A", "B"),
        timing("compile", 60, "A" if rehearse else "B"),
    ]


def search(data: str, rehearse: bool) -> list[Step]:
    job = ["benchmarks.main_job", "--data", data]
    job += ["epochs=1", "trials=2", "early_stopping=none"] if rehearse else []
    tests = ["tests/trainables/test_own_model.py", "tests/trainables/test_packing.py"]
    return [
        Step("main-job", 150, job),
        Step("tests", 90, [*_GPU_TESTS, *tests]),
        Step("main-job-shrunk", 100, [*job, "parameters.shrink=0.5"]),
    ]


def compare(workload: str, data: str, rehearse: bool) -> list[Step]:
    words = ["benchmarks.epochs", "--data", data, "--workloads", workload]
    words += ["--train-size", "450", "--epochs", "2", "--trials", "3"] if rehearse else []
    return [Step(workload, 0, words)]


def study(names: list[str], data: str, rehearse: bool) -> list[Step]:
    words = ["benchmarks.studies", *names, "--data", data]
    small = ["--train-size", "100", "--share", "0.01", "--seeds", "1", "--at-once", "1"]
    return [Step("studies", 0, words + small if rehearse else words)]


STAGES: dict[str, Callable[[str, bool], list[Step]]] = {
    "kernels": kernels,
    "search": search,
    "compare-grid": partial(compare, "grid"),
    "compare-asha": partial(compare, "asha"),
    **{f"study-{name}": partial(study, [name]) for name in "abcd"},
    "study-searches": partial(study, [f"{name}-search" for name in "abcd"]),
}


def generate_images(folder: Path, is_small: bool) -> Path:
    """Noisy copies of ten patterns, of CIFAR-10's shape and, unless small, its number."""
    random = np.random.default_rng(0)
    arrays: dict[str, Any] = {}
    patterns = random.integers(96, size=(10, 4, 4, 3), dtype=np.uint8).repeat(8, 1).repeat(8, 2)
    for part, count in (("train", 50_000), ("test", 10_000)):
        labels = arrays[f"y_{part}"] = np.arange(count // 50 if is_small else count) % 10
        noise = random.integers(160, size=(len(labels), 32, 32, 3), dtype=np.uint8)
        arrays[f"x_{part}"] = patterns[labels] + noise
    np.savez(folder / "images.npz", **arrays)
    return folder / "images.npz"
