"""Two objectives as one writes them for Optuna. Each notes its processor time as it goes."""

import gzip
import os
import time
from pathlib import Path

import numpy as np
import optuna
import torch
from sklearn.datasets import load_digits
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.metrics import log_loss
from torch import nn

FASHION = Path("/usr/share/datasets/fashion-mnist")


class Journal:
    """A line for each step: its seconds, and the value if that was returned."""

    def __init__(self) -> None:
        self._clock = time.process_time()

    def note(self, returned: float = np.nan) -> float:
        before, self._clock = self._clock, time.process_time()
        with Path(os.environ["JOURNAL"]).open("a") as file:
            print(self._clock - before, returned, file=file)
        return returned


def _fashion(name: str, header: int, size: int) -> torch.Tensor:
    with gzip.open(FASHION / f"train-{name}-ubyte.gz") as file:
        return torch.tensor(np.frombuffer(file.read(header + size), np.uint8, offset=header))


def network(trial: optuna.Trial) -> float:
    """A dense network of searched depth, on 4,000 images of Fashion-MNIST."""
    images = _fashion("images-idx3", 16, 6000 * 784).view(-1, 784) / 255
    labels, journal = _fashion("labels-idx1", 8, 6000).long(), Journal()
    layers: list[nn.Module] = []
    width = 784
    for index in range(trial.suggest_int("layers", 1, 3)):
        before, width = width, trial.suggest_int(f"width{index}", 8, 128, log=True)
        dropout = trial.suggest_float(f"dropout{index}", 0, 0.6)
        layers += [nn.Linear(before, width), nn.ReLU(), nn.Dropout(dropout)]
    model = nn.Sequential(*layers, nn.Linear(width, 10))
    kind = getattr(torch.optim, trial.suggest_categorical("optimizer", ["Adam", "RMSprop", "SGD"]))
    optimizer = kind(model.parameters(), trial.suggest_float("lr", 1e-5, 1e-1, log=True))
    for epoch in range(20):
        model.train()
        for rows in torch.randperm(4000).split(128):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images[rows]), labels[rows]).backward()
            optimizer.step()
        with torch.no_grad():
            error = (model.eval()(images[4000:]).argmax(1) != labels[4000:]).float().mean().item()
        journal.note()
        trial.report(error, epoch)
        if trial.should_prune():
            raise optuna.TrialPruned
    return journal.note(error)


def boosting(trial: optuna.Trial) -> float:
    """Gradient boosting on scikit-learn's digits, three rounds a step."""
    (pixels, labels), journal = load_digits(return_X_y=True), Journal()
    model = GradientBoostingClassifier(
        learning_rate=trial.suggest_float("learning_rate", 0.003, 1, log=True),
        max_depth=trial.suggest_int("max_depth", 1, 6),
        min_samples_leaf=trial.suggest_int("min_samples_leaf", 1, 100, log=True),
        subsample=trial.suggest_float("subsample", 0.3, 1),
        max_features=trial.suggest_float("max_features", 0.03, 0.5, log=True),
        warm_start=True,
        random_state=0,
    )
    for step in range(20):
        model.set_params(n_estimators=3 * (step + 1)).fit(pixels[:1000], labels[:1000])
        loss = log_loss(labels[1000:], model.predict_proba(pixels[1000:]))
        journal.note()
        trial.report(loss, step)
        if trial.should_prune():
            raise optuna.TrialPruned
    return journal.note(loss)
