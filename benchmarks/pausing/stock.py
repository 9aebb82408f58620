"""`python stock.py SEARCH SEED`: TPE with stopping ASHA, without checkpoints or MLflow."""

import sys
from pathlib import Path
from typing import Any

import ray
import torch
from noted import EPOCHS, SEARCHES, Noted
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch


def train(config: dict[str, Any]) -> None:
    torch.manual_seed(config["seed"])
    trainable = Noted(dict(config))
    for _ in range(EPOCHS):
        tune.report(trainable.step())


def domain(written: Any) -> Any:
    if not isinstance(written, dict):
        return written
    return (tune.loguniform if written.get("log") else tune.uniform)(written["min"], written["max"])


if __name__ == "__main__":
    here, seed = Path.cwd(), int(sys.argv[2])
    ray.init("local", include_dashboard=False)
    space = {name: domain(written) for name, written in SEARCHES[sys.argv[1]].items()}
    tune.Tuner(
        train,
        param_space=space | {"epochs": EPOCHS, "seed": seed, "notes": f"{here}/notes"},
        tune_config=tune.TuneConfig(
            metric="val_loss",
            mode="min",
            search_alg=OptunaSearch(seed=seed),
            scheduler=ASHAScheduler(max_t=EPOCHS),
            num_samples=1000,
            max_concurrent_trials=2,
            reuse_actors=True,
        ),
        run_config=tune.RunConfig(storage_path=f"{here}/results", verbose=0),
    ).fit()
