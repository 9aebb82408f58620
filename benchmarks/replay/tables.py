"""Markdown tables of regret. Intervals are 95%, from resampling the seeds."""

from collections.abc import Iterable, Sequence

import numpy as np

from .runs import METHODS, PEERS
from .simulation import Setting
from .tasks import Array, Task

RESAMPLES = 1000


class Tables:
    """`results` has, for each method, the regret by task, seed and budget."""

    def __init__(self, results: dict[str, Array], tasks: list[Task], setting: Setting) -> None:
        self._results, self._tasks, self._budgets = results, tasks, setting.budgets
        self._shown = [setting.trainings // share for share in (4, 2, 1)]

    def by_task(self) -> dict[str, dict[str, dict[str, float]]]:
        return {
            name: {
                task.name: {str(b): float(self._at(run, b).mean()) for b in self._shown}
                for task, run in zip(self._tasks, runs, strict=True)
            }
            for name, runs in self._results.items()
        }

    def regret(self) -> str:
        rows = [
            [METHODS[name].title, str(runs.shape[1]), *self._cells(runs)]
            for name, runs in self._results.items()
        ]
        return _table(["Regret after this many trainings", "Seeds", *map(str, self._shown)], rows)

    def speedup(self) -> str:
        """How many times less training Rung's mean regret takes to fall to each peer's."""
        results, rows = self._results, []
        pairs = [("rung", name) for name in PEERS]
        pairs += [(name, "stock") for name in results if name not in (*PEERS, "rung")]
        for own, name in (pair for pair in pairs if set(pair) <= results.keys()):
            ours, resampled = results[own].mean(axis=(0, 1)), _resampled(results[own])
            theirs, cells = _resampled(results[name], seed=1), []
            for budget in self._shown:
                ratio = budget / self._first_budget(ours, self._at(results[name], budget).mean())
                ratios = budget / self._first_budget(resampled, self._at(theirs, budget)[:, None])
                low, high = np.quantile(ratios, [0.025, 0.975])
                interval = f" ({low:.1f} to {high:.1f})" if results[name].shape[1] > 1 else ""
                cells.append(f"{ratio:.1f}{interval}" if ratio else "not reached")
            title = METHODS[name].title if own == "rung" else f"Stock, by {METHODS[own].title}"
            rows.append([title, *cells])
        head = ["Times less training to reach the regret of", *(f"at {b}" for b in self._shown)]
        return _table(head, rows)

    def families(self) -> str:
        """With the most by which one of the family's tasks ends behind stock."""
        rows = []
        for family in sorted({task.family for task in self._tasks}):
            members = [index for index, task in enumerate(self._tasks) if task.family == family]
            ours, theirs = (self._results[name][members] for name in ("rung", "stock"))
            cells = map("{} / {}".format, self._cells(ours), self._cells(theirs))
            behind = (ours[..., -1].mean(axis=1) - theirs[..., -1].mean(axis=1)).max()
            rows.append([family, str(len(members)), *cells, f"{behind:+.3f}"])
        head = ["Regret of Rung / stock", "Tasks", *map(str, self._shown), "Worst task's gap"]
        return _table(head, rows)

    def _cells(self, runs: Array) -> list[str]:
        readings = (self._at(runs, budget) for budget in self._shown)
        return [_with_margin(regrets.mean(), _resampled(regrets)) for regrets in readings]

    def _at(self, regrets: Array, budget: float) -> Array:
        return regrets[..., np.abs(self._budgets - budget).argmin()]

    def _first_budget(self, curves: Array, goal: Array | float) -> Array:
        return np.where(curves <= goal, self._budgets, np.inf).min(axis=-1)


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
