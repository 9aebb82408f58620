from typing import Any

import lightning
import torch
from ray.tune.integration.pytorch_lightning import TuneReportCheckpointCallback
from sklearn.datasets import load_digits
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset, random_split


class Digits(lightning.LightningModule):
    def __init__(self, lr: float, hidden: int) -> None:
        super().__init__()
        self.save_hyperparameters()
        self.net = nn.Sequential(nn.Linear(64, hidden), nn.ReLU(), nn.Linear(hidden, 10))

    def training_step(self, batch: list[Tensor]) -> Tensor:
        return cross_entropy(self.net(batch[0]), batch[1])

    def validation_step(self, batch: list[Tensor]) -> None:
        self.log("val_loss", cross_entropy(self.net(batch[0]), batch[1]))

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), self.hparams["lr"])


def train(config: dict[str, Any]) -> None:
    pixels, labels = load_digits(return_X_y=True)
    data = TensorDataset(torch.tensor(pixels / 16).float(), torch.tensor(labels))
    training, validation = random_split(data, [0.8, 0.2], torch.Generator().manual_seed(0))
    trainer = lightning.Trainer(
        max_epochs=config["epochs"],
        callbacks=[TuneReportCheckpointCallback(on="validation_end")],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
    )
    model = Digits(config["lr"], config["hidden"])
    trainer.fit(model, DataLoader(training, 64, shuffle=True), DataLoader(validation, 512))
