"""A baseline's whole command: a timm model under Tune, Optuna, ASHA and MLflow, as their docs show.

    python -m benchmarks.pretrained.stock JOB.json search
    python -m benchmarks.pretrained.stock JOB.json test

The first leaves the winner's weights in the working directory, and the second scores them.
Baseline two also reuses its actors, and computes channels-last in the half precision at hand.
"""

from __future__ import annotations

import json
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import ray
import timm
import torch
from ray import tune
from ray.air.integrations.mlflow import MLflowLoggerCallback
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch
from torch.utils.data import DataLoader, Subset
from torchvision.datasets import ImageFolder

from benchmarks.epochs.stock import domain


class Loop:
    """Trains a new head, and with `unfreeze` the ResNet's last block at a tenth of the rate."""

    def __init__(self, config: dict[str, Any]) -> None:
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        is_tuned = config["baseline"] == "two"
        has_half = self.device == "cuda" or torch.cpu.get_capabilities().get("avx512_bf16", False)
        self.is_half = is_tuned and has_half
        self.layout = torch.channels_last if is_tuned else torch.contiguous_format
        self.config = config
        self.model: Any = timm.create_model(
            f"hf-hub:{config['pretrained']}",
            pretrained=True,
            num_classes=len(list(Path(config["data"], "train").iterdir())),
            drop_rate=config.get("dropout", 0),
        )
        self.model.requires_grad_(False).to(self.device, memory_format=self.layout)
        self.trained = [self.model.fc, *([self.model.layer4[-1]] if config["unfreeze"] else [])]

    def photos(self, part: str) -> ImageFolder:
        transform = timm.data.create_transform(**timm.data.resolve_model_data_config(self.model))
        return ImageFolder(Path(self.config["data"], part), transform)

    def logits(self, images: torch.Tensor) -> torch.Tensor:
        with torch.autocast(self.device, torch.bfloat16, self.is_half):
            return self.model(images.to(self.device, memory_format=self.layout)).float()

    @torch.no_grad()
    def accuracy(self, photos: Any) -> float:
        self.model.eval()
        batches = DataLoader(photos, 32)
        return sum((self.logits(x).argmax(1).cpu() == y).sum().item() for x, y in batches) / len(
            photos
        )


def train(config: dict[str, Any]) -> None:
    """Saves what trains, and only for a new best epoch."""
    loop, best = Loop(config), -1.0
    photos = loop.photos("train")
    is_val = [Path(file).name in config["val_files"] for file, _ in photos.samples]
    training, val = (
        Subset(photos, [i for i, v in enumerate(is_val) if v == held]) for held in (0, 1)
    )
    groups = [
        {"params": module.requires_grad_().parameters(), "lr": config["lr"] * share}
        for module, share in zip(loop.trained, (1, 0.1), strict=False)
    ]
    optimizer = torch.optim.Adam(groups, weight_decay=config["weight_decay"])
    for _ in range(config["epochs"]):
        loop.model.eval().training = True  # The head's dropout is on, and batch norm is frozen.
        for images, labels in DataLoader(training, 32, shuffle=True, drop_last=True):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(
                loop.logits(images), labels.to(loop.device)
            ).backward()
            optimizer.step()
        metrics = {"val_accuracy": loop.accuracy(val)}
        if metrics["val_accuracy"] <= best:
            tune.report(metrics)
            continue
        best = metrics["val_accuracy"]
        with tempfile.TemporaryDirectory() as folder:
            torch.save([module.state_dict() for module in loop.trained], Path(folder, "model.pt"))
            tune.report(metrics, checkpoint=tune.Checkpoint.from_directory(folder))


def search(job: dict[str, Any]) -> None:
    ray.init("local", include_dashboard=False, log_to_driver=False)
    cluster = ray.cluster_resources()
    share = {"cpu": 1, "gpu": int(100 * cluster.get("GPU", 0) / cluster["CPU"]) / 100}
    constants = {name: value for name, value in job.items() if name not in ("space", "val_files")}
    mlflow = MLflowLoggerCallback(f"sqlite:///{Path.cwd()}/mlflow.db", experiment_name="stock")
    results: Any = tune.Tuner(
        tune.with_resources(lambda config: train(job | config), share),
        param_space=constants | {name: domain(written) for name, written in job["space"].items()},
        tune_config=tune.TuneConfig(
            metric="val_accuracy",
            mode="max",
            num_samples=job["trials"],
            search_alg=OptunaSearch(seed=job["seed"]),
            scheduler=ASHAScheduler(max_t=job["epochs"]),
            max_concurrent_trials=int(cluster["CPU"]),
            reuse_actors=job["baseline"] == "two",
        ),
        run_config=tune.RunConfig(storage_path=str(Path.cwd()), callbacks=[mlflow], verbose=0),
    ).fit()
    if results.errors:
        raise results.errors[0]
    winner = results.get_best_result(scope="all").get_best_checkpoint("val_accuracy", "max")
    shutil.copy(Path(winner.path, "model.pt"), "model.pt")
    Path("epochs").write_text(str(sum(len(result.metrics_dataframe) for result in results)))


def test(job: dict[str, Any]) -> None:
    loop = Loop(job)
    for module, state in zip(loop.trained, torch.load("model.pt"), strict=True):
        module.load_state_dict(state)
    accuracy, epochs = loop.accuracy(loop.photos("test")), int(Path("epochs").read_text())
    print(json.dumps({"accuracy": accuracy, "epochs": epochs}))


if __name__ == "__main__":
    {"search": search, "test": test}[sys.argv[2]](json.loads(Path(sys.argv[1]).read_text()))
