"""A baseline's whole command: Tune, Optuna, ASHA and MLflow, wired as their documentation shows.

    python -m benchmarks.epochs.stock JOB.json

It writes `result.json` and everything else into the working directory.
"""

from __future__ import annotations

import json
import math
import sys
import tempfile
from pathlib import Path
from typing import Any

import ray
import torch
from ray import tune
from ray.air.integrations.mlflow import MLflowLoggerCallback
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch

from benchmarks.epochs.loops import LOOPS
from benchmarks.epochs.workloads import GRACE, REDUCTION, WORKLOADS


def train(config: dict[str, Any]) -> None:
    """Saves a checkpoint only for a new best epoch, which is the least that keeps the winner."""
    loop, best = LOOPS[config["baseline"]](config), 0.0
    for _ in range(config["epochs"]):
        metrics = loop.epoch()
        if metrics["val_accuracy"] <= best:
            tune.report(metrics)
            continue
        best = metrics["val_accuracy"]
        with tempfile.TemporaryDirectory() as folder:
            torch.save(loop.model.state_dict(), Path(folder, "model.pt"))
            tune.report(metrics, checkpoint=tune.Checkpoint.from_directory(folder))


def domain(written: dict[str, Any]) -> Any:
    if "values" in written:
        return tune.grid_search(written["values"])
    return (tune.loguniform if written.get("log") else tune.uniform)(written["min"], written["max"])


def main(job: dict[str, Any]) -> None:
    workload, at_once = WORKLOADS[job["workload"]], job["at_once"]
    ray.init("local", include_dashboard=False, log_to_driver=False)
    share = {
        kind.lower(): math.floor(100 * ray.cluster_resources().get(kind, 0) / at_once) / 100
        for kind in ("CPU", "GPU")
    }
    share["cpu"] = math.floor(share["cpu"]) or share["cpu"]
    asha = {
        "num_samples": job["trials"],
        "search_alg": OptunaSearch(seed=job["seed"]),
        "scheduler": ASHAScheduler(
            max_t=job["epochs"], grace_period=GRACE, reduction_factor=REDUCTION
        ),
    }
    mlflow = MLflowLoggerCallback(f"sqlite:///{Path.cwd()}/mlflow.db", experiment_name="stock")
    results: Any = tune.Tuner(
        tune.with_resources(train, share),
        param_space=job | {name: domain(written) for name, written in workload.space.items()},
        tune_config=tune.TuneConfig(
            metric="val_accuracy",
            mode="max",
            max_concurrent_trials=at_once,
            reuse_actors=job["baseline"] == "two",
            **(asha if workload.samples else {}),
        ),
        run_config=tune.RunConfig(
            storage_path=str(Path.cwd()),
            callbacks=[mlflow],
            verbose=0,
        ),
    ).fit()
    if results.errors:
        raise results.errors[0]
    curves = [result.metrics_dataframe["val_accuracy"] for result in results]
    found = {"accuracy": max(curve.max() for curve in curves), "epochs": sum(map(len, curves))}
    Path("result.json").write_text(json.dumps(found))


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text()))
