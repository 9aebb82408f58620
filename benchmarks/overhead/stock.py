"""`python stock.py TRIALS`: the empty search on Tune, Optuna and MLflow, wired as usual."""

import sys
from pathlib import Path
from typing import Any

import ray
from idle import empty
from ray import tune
from ray.air.integrations.mlflow import MLflowLoggerCallback
from ray.tune.search.optuna import OptunaSearch


def train(config: dict[str, Any]) -> None:
    for metrics in empty(config):
        tune.report(metrics)


if __name__ == "__main__":
    here = Path.cwd()
    ray.init("local", include_dashboard=False)
    space = {"x": tune.uniform(0, 1), "y": tune.uniform(0, 1)}
    tune.Tuner(
        train,
        param_space={**space, "epochs": 10, "times": str(here / "times")},
        tune_config=tune.TuneConfig(
            metric="val_loss",
            mode="min",
            search_alg=OptunaSearch(seed=0),
            num_samples=int(sys.argv[1]),
            max_concurrent_trials=2,
            reuse_actors=True,
        ),
        run_config=tune.RunConfig(
            storage_path=str(here / "results"),
            callbacks=[MLflowLoggerCallback(f"sqlite:///{here}/mlflow.db", experiment_name="s")],
            verbose=0,
        ),
    ).fit()
