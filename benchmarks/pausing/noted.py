"""The built-in image trainable, noting each epoch's time and loss in the file `notes`."""

import time
from pathlib import Path
from typing import Any

from rung_trainables.image import ImageTrainable

EPOCHS = 27
_DIGITS = {"data": "digits", "val_fraction": 0.3, "batch_size": 32}


def _log(low: float, high: float) -> dict[str, Any]:
    return {"min": low, "max": high, "log": True}


SEARCHES: dict[str, dict[str, Any]] = {
    "optimizer": {
        **_DIGITS,
        "batch_norm": True,
        "lr": _log(1e-5, 1e-1),
        "weight_decay": _log(1e-6, 1e-1),
        "dropout": _log(0.01, 0.8),
        "label_smoothing": _log(1e-4, 0.3),
    },
    "slow-start": {  # With few images, heavy dropout ends well and starts badly.
        **_DIGITS,
        "train_size": 400,
        "batch_size": 16,
        "lr": _log(1e-5, 1e-1),
        "dropout": {"min": 0.0, "max": 0.9},
        "feature_dropout": {"min": 0.0, "max": 0.9},
    },
    "size": {  # An epoch's cost depends on the config.
        **_DIGITS,
        "width_scale": _log(0.125, 3.0),
        "lr": _log(1e-5, 1e-1),
        "weight_decay": _log(1e-6, 1e-1),
    },
}
"""The `parameters` of each search."""


class Noted(ImageTrainable):
    def __init__(self, config: dict[str, Any]) -> None:
        self._notes = Path(config.pop("notes"))
        super().__init__(config)

    def step(self) -> dict[str, float]:
        metrics = super().step()
        with self._notes.open("a") as file:
            print(time.time(), metrics["seconds"], metrics["val_loss"], file=file)
        return metrics
