"""Compares what MLflow holds with the workers' own journal, and with undisturbed training."""

import tempfile
from collections import Counter, defaultdict
from typing import Any

import rung
from benchmarks.chaos.stage import POPULATION, Kill, Stage, Start
from benchmarks.chaos.walk import CHECKPOINT_BYTES, curves

Faults = dict[str, list[Any]]
CHECKS = (
    "trials lost",
    "trials doubled",
    "trials that did not end as completed or stopped",
    "runs left RUNNING",
    "curves with a step missing or repeated",
    "curves unlike undisturbed training",
    "checkpoints missing or not from the best epoch",
)


def audit(stage: Stage, kills: list[Kill], size: int, form: str) -> tuple[dict[str, Any], Faults]:
    """Gives the figures, and for each check the trials or processes that fail it."""
    from mlflow import MlflowClient

    mlflow, journal = MlflowClient(), [start for start in stage.journal() if start.rank == 0]
    search, trials = rung.open_search(stage.search_id), POPULATION if form == "pbt" else size
    recorded = search.recorded()
    seeds = [search.spec.config(trial.params)["seed"] for trial in recorded]
    expected = curves(recorded, seeds, search.spec.epochs)
    experiment = mlflow.get_experiment_by_name("chaos")
    runs = mlflow.search_runs([experiment.experiment_id], run_view_type=3, max_results=50_000)
    children = [run for run in runs if "mlflow.parentRunId" in run.data.tags]
    numbers = Counter(int(run.data.tags["rung.trial"]) for run in children)
    configs = Counter(float(run.data.params["x"]) for run in children)
    reached: dict[float, int] = defaultdict(int)
    for start in journal:
        reached[start.x] = max(reached[start.x], start.epoch)
    if form == "pbt":  # A member's `x` changes, and each must reach the end.
        reached = {trial.params["x"]: size for trial in recorded}

    faults: Faults = {check: [] for check in CHECKS}
    faults["trials lost"] = [*(set(range(trials)) - set(numbers)), *(set(reached) - set(configs))]
    faults["trials doubled"] = [key for each in (numbers, configs) for key in each if each[key] > 1]
    faults["trials doubled"] += [number for number in numbers if number >= trials]
    faults["runs left RUNNING"] = [r.info.run_name for r in runs if r.info.status == "RUNNING"]
    for run in children:
        curve = expected[int(run.data.tags["rung.trial"])][: reached[float(run.data.params["x"])]]
        for check in _failed_checks(mlflow, run, curve):
            faults[check].append(run.info.run_name)

    lost = Counter(start.pid for start in _repeated(journal))
    excused = {pid for kill in kills for pid in kill.excused}
    if form == "class":  # It loses the epoch that it is in, and one whose checkpoint is on its way.
        faults["processes that lost more than two epochs"] = [p for p, n in lost.items() if n > 2]
        faults["epochs trained again without a kill to excuse it"] = [*(set(lost) - excused)]
    facts = {
        "trials in MLflow": len(children),
        "epochs": sum(reached.values()),
        "epochs begun again": lost.total(),
        "worker processes that trained": len({start.pid for start in journal}),
    }
    if form == "pbt":  # Members may come to share an `x`, so the journal cannot tell them apart.
        del facts["epochs begun again"]
    return facts, faults


def _repeated(journal: list[Start]) -> list[Start]:
    """The starts that came to nothing, since the same epoch began again later."""
    last = {start[:2]: index for index, start in enumerate(journal)}
    return [start for index, start in enumerate(journal) if index != last[start[:2]]]


def _failed_checks(mlflow: Any, run: Any, expected: list[float]) -> list[str]:
    import torch

    points = sorted((m.step, m.value) for m in mlflow.get_metric_history(run.info.run_id, "score"))
    state = None
    if mlflow.list_artifacts(run.info.run_id, "checkpoint"):
        with tempfile.TemporaryDirectory() as folder:
            file = mlflow.download_artifacts(run.info.run_id, "checkpoint/state.pt", folder)
            state = torch.load(file, weights_only=True)
            state["weights"] = int(state["weights"].sum()) * 4
    best = max(expected, default=None)
    passes = {
        "trials that did not end as completed or stopped": (
            run.data.tags["rung.state"] in ("completed", "stopped")
        ),
        "curves with a step missing or repeated": (
            [step for step, _ in points] == list(range(1, len(expected) + 1))
        ),
        "curves unlike undisturbed training": [value for _, value in points] == expected,
        "checkpoints missing or not from the best epoch": (
            best is not None
            and state
            == {"epoch": expected.index(best) + 1, "position": best, "weights": CHECKPOINT_BYTES}
        ),
    }
    return [check for check, has_passed in passes.items() if not has_passed]
