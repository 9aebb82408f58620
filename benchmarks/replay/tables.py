"""Markdown tables of regret. Intervals are 95%, from resampling the seeds."""

from collections.abc import Iterable, Sequence

import numpy as np

from .runs import BUDGETS, METHODS, PEERS
from .tasks import Array, Task

Results = dict[str, Array]
"""For each method, regret by task, seed and budget."""

SHOWN = (2, 4, 8, 16)
COMPARED = (4, 8, 16)
RESAMPLES = 1000


def regret_table(results: Results) -> str:
    rows = []
    for name, runs in results.items():
        means = _resampled(runs)
        cells = [_with_margin(_at(runs, b).mean(), _at(means, b)) for b in SHOWN]
        rows.append([METHODS[name].title, str(runs.shape[1]), *cells])
    return _table(["Regret after this many full trainings", "Seeds", *map(str, SHOWN)], rows)


def speedup_table(results: Results) -> str:
    """How many times fewer epochs Rung's mean regret takes to fall to each peer's."""
    ours, resampled, rows = results["rung"].mean(axis=(0, 1)), _resampled(results["rung"]), []
    for name in (name for name in PEERS if name in results):
        theirs, cells = _resampled(results[name], seed=1), []
        for budget in COMPARED:
            ratio = budget / _first_budget(ours, _at(results[name], budget).mean())
            ratios = budget / _first_budget(resampled, _at(theirs, budget)[:, None])
            low, high = np.quantile(ratios, [0.025, 0.975])
            interval = f" ({low:.1f} to {high:.1f})" if results[name].shape[1] > 1 else ""
            cells.append(f"{ratio:.1f}{interval}" if ratio else "not reached")
        rows.append([METHODS[name].title, *cells])
    return _table(
        ["Times fewer epochs to reach the regret of", *(f"at {b}" for b in COMPARED)], rows
    )


def family_table(results: Results, tasks: list[Task]) -> str:
    rows = []
    for family in sorted({task.family for task in tasks}):
        members = [index for index, task in enumerate(tasks) if task.family == family]
        cells = [
            " / ".join(
                _with_margin(_at(runs, budget).mean(), _resampled(_at(runs, budget)))
                for runs in (results["rung"][members], results["stock"][members])
            )
            for budget in COMPARED
        ]
        rows.append([family, str(len(members)), *cells])
    return _table(["Regret of Rung / stock", "Tasks", *map(str, COMPARED)], rows)


def _at(regrets: Array, budget: float) -> Array:
    return regrets[..., np.abs(BUDGETS - budget).argmin()]


def _first_budget(curves: Array, goal: Array | float) -> Array:
    return np.where(curves <= goal, BUDGETS, np.inf).min(axis=-1)


def _resampled(runs: Array, seed: int = 0) -> Array:
    """Bootstrap means. A seed is drawn for all tasks at once, since it opens them all alike."""
    seeds = runs.shape[1]
    draws = np.random.default_rng(seed).integers(seeds, size=(RESAMPLES, seeds))
    by_seed = runs.mean(axis=0)
    return np.array([by_seed[drawn].mean(axis=0) for drawn in draws])


def _with_margin(mean: float, means: Array) -> str:
    margin = 1.96 * means.std()
    return f"{mean:.3f} ± {margin:.3f}" if margin > 1e-9 else f"{mean:.3f}"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
