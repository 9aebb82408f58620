"""Searches with one result a trial: Rung's sampler beside Optuna's, on test functions.

    python -m benchmarks.functions [--seeds 20] [--trials 32] [--cache FILE]

Each seed moves a function within its box and reorders its axes, so no optimum lies at the centre.
The figure is the median gap from the best trial's true value to the optimum.
"""

import argparse
import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from rung.planner.distributions import Distributions
from rung.planner.planner import Planner
from rung.spec.model import Spec
from rung.trial import Report, Score

UNIT = {"min": 0.0, "max": 1.0}
_HARTMANN = np.array(
    [
        [[10, 3, 17, 3.5, 1.7, 8], [0.1312, 0.1696, 0.5569, 0.0124, 0.8283, 0.5886]],
        [[0.05, 10, 17, 0.1, 8, 14], [0.2329, 0.4135, 0.8307, 0.3736, 0.1004, 0.9991]],
        [[3, 3.5, 1.7, 10, 17, 8], [0.2348, 0.1451, 0.3522, 0.2883, 0.3047, 0.6650]],
        [[17, 8, 0.05, 10, 0.1, 14], [0.4047, 0.8828, 0.8732, 0.5743, 0.1091, 0.0381]],
    ]
)


@dataclass(frozen=True)
class Function:
    """`gap` takes the unit parameters less the seed's optimum, and then the whole config."""

    width: int
    gap: Callable[[np.ndarray, dict[str, Any]], float]
    others: dict[str, Any] | None = None
    noise: float = 0
    optimum: str = "inside"


def _branin(x: np.ndarray, _: object) -> float:
    a, b = 15 * x[0] - 5, 15 * x[1]
    ridge = b - 5.1 * a**2 / (4 * math.pi**2) + 5 * a / math.pi - 6
    return ridge**2 + 10 * (1 - 1 / (8 * math.pi)) * math.cos(a) + 10 - 0.397887


def _hartmann(x: np.ndarray, _: object) -> float:
    bumps = np.exp(-(_HARTMANN[:, 0] * (x - _HARTMANN[:, 1]) ** 2).sum(axis=1))
    return 3.32237 - bumps @ [1, 1.2, 3, 3.2]


def _rosenbrock(x: np.ndarray, _: object) -> float:
    z = 4 * x + 1
    return (100 * (z[1:] - z[:-1] ** 2) ** 2 + (1 - z[:-1]) ** 2).sum()


def _ackley(x: np.ndarray, _: object) -> float:
    z = 20 * x
    waves = math.exp(np.cos(2 * np.pi * z).mean())
    return 20 + math.e - 20 * math.exp(-0.2 * math.sqrt((z**2).mean())) - waves


def _rastrigin(x: np.ndarray, _: object) -> float:
    return ((10 * x) ** 2 + 10 - 10 * np.cos(20 * np.pi * x)).sum()


def _by_choice(x: np.ndarray, p: dict[str, Any]) -> float:
    shift, floor = {"a": (0.3, 0.15), "b": (0, 0), "c": (-0.3, 0.3), "d": (0.15, 0.08)}[p["kind"]]
    return ((x - shift) ** 2).sum() + floor


def _conditional(x: np.ndarray, p: dict[str, Any]) -> float:
    own = 2 * (p["momentum"] - 0.85) ** 2 if p["optimizer"] == "sgd" else 0.1
    return (x**2).sum() + own + (p["beta"] - 0.3) ** 2 * 0.3 if "beta" in p else (x**2).sum() + own


def _integers(x: np.ndarray, p: dict[str, Any]) -> float:
    return (x**2).sum() + ((p["depth"] - 9) / 12) ** 2 + (math.log2(p["width"] / 96) / 7) ** 2


def _cliff(x: np.ndarray, _: object) -> float:
    return 2.0 if x[0] > 0.1 else -math.expm1(-3 * (x**2).sum())


_OPTIMIZERS = {
    "optimizer": {"values": ["adam", "sgd", "lion"]},
    "momentum": UNIT | {"when": {"optimizer": "sgd"}},
    "beta": UNIT | {"when": {"optimizer": "adam"}},
}
_SIZES = {"depth": {"min": 1, "max": 12}, "width": {"min": 8, "max": 1024, "log": True}}
_SWITCHES = {name: {"values": ["a", "b", "c"]} for name in "pqrs"}
FUNCTIONS = {
    "Bowl, 4": Function(4, lambda x, _: (x**2).sum()),
    "Tilted valley, 5": Function(5, lambda x, _: (np.cumsum(x) ** 2).sum()),
    "Branin": Function(2, _branin, optimum="own"),
    "Hartmann, 6": Function(6, _hartmann, optimum="own"),
    "Rosenbrock, 3": Function(3, _rosenbrock),
    "Cone, 3": Function(3, lambda x, _: np.abs(x).sum()),
    "Ackley, 4": Function(4, _ackley),
    "Rastrigin, 3": Function(3, _rastrigin),
    "Steps, 4": Function(4, lambda x, _: (np.floor(8 * np.abs(x)) ** 2).sum() + (x**2).sum()),
    "Beside a cliff, 3": Function(3, _cliff),
    "Noisy bowl, 3": Function(3, lambda x, _: (x**2).sum(), noise=0.05),
    "Noisy Hartmann, 6": Function(6, _hartmann, noise=0.15, optimum="own"),
    "At an edge, 8": Function(8, lambda x, _: (x**2).sum(), optimum="edge"),
    "Slope to a corner, 5": Function(5, lambda x, _: np.abs(x).sum(), optimum="edge"),
    "3 of 20 matter": Function(20, lambda x, _: (x[:3] ** 2).sum()),
    "Optimum by choice": Function(2, _by_choice, {"kind": {"values": list("abcd")}}),
    "Four choices": Function(
        1, lambda x, p: x[0] ** 2 + 0.1 * sum(p[name] != "b" for name in "pqrs"), _SWITCHES
    ),
    "Conditions": Function(2, _conditional, _OPTIMIZERS),
    "Integers": Function(2, _integers, _SIZES),
}


def best_gap(function: Function, sampler: str, seed: int, trials: int) -> float:
    random = np.random.default_rng([seed, function.width])
    names = [f"x{axis}" for axis in random.permutation(function.width)]
    optimum = {
        "inside": random.uniform(0.1, 0.9, function.width),
        "edge": random.integers(2, size=function.width),
        "own": 0,
    }[function.optimum]
    spec = Spec.model_validate(
        {
            "trainable": "functions:gap",
            "metric": {"name": "gap", "goal": "minimize"},
            "parameters": dict.fromkeys(sorted(names), UNIT) | (function.others or {}),
            **{"trials": trials, "epochs": 1, "seed": seed},
        }
    )
    results = []

    def evaluate(params: dict[str, Any]) -> float:
        gap = float(function.gap(np.array([params[name] for name in names]) - optimum, params))
        results.append((gap + function.noise * random.standard_normal(), gap))
        return results[-1][0]

    if sampler == "rung":
        planner = Planner(spec)
        while trial := planner.next():
            report = Report(1, trial.number, {}, Score(0, (evaluate(trial.params),)))
            planner.report(trial, report, is_last=True, can_pause=False)
    else:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        study, space = (
            optuna.create_study(sampler=getattr(optuna.samplers, sampler)(seed=seed)),
            Distributions(spec.space),
        )
        study.optimize(lambda trial: evaluate(space.suggest(trial)), trials)
    return min(results)[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--trials", type=int, default=32)
    parser.add_argument("--cache", type=Path, help="keeps the results of Optuna's samplers")
    args = parser.parse_args()
    cache = json.loads(args.cache.read_text()) if args.cache and args.cache.exists() else {}
    samplers, table = ("rung", "TPESampler", "GPSampler"), []
    print("| Function | Rung | TPE | `GPSampler` |\n|---|---|---|---|")
    for name, function in FUNCTIONS.items():
        gaps = np.empty((len(samplers), args.seeds))
        for row, seed in np.ndindex(gaps.shape):
            key = f"{name} {samplers[row]} {seed} {args.trials}"
            with threadpool_limits(1):
                gaps[row, seed] = cache.get(key) or best_gap(
                    function, samplers[row], seed, args.trials
                )
            cache |= {key: gaps[row, seed]} if row else {}
        if args.cache:
            args.cache.write_text(json.dumps(cache))
        table.append(np.median(gaps, axis=1))
        print(f"| {name} | " + " | ".join(f"{gap:.2g}" for gap in table[-1]) + " |", flush=True)
    medians = np.maximum(table, 1e-4)
    for column, sampler in enumerate(samplers[1:], 1):
        ratios = medians[:, 0] / medians[:, column]
        print(
            f"Against {sampler}: ahead on {(ratios < 1).sum()} and behind on {(ratios > 1).sum()}, "
            f"with {np.exp(np.log(ratios).mean()):.2f} times its gap (geometric mean, from 1e-4)"
        )


if __name__ == "__main__":
    main()
