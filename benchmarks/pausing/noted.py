"""The built-in image trainable, noting each epoch's time and loss in the file `notes`."""

import time
from pathlib import Path
from typing import Any

from rung_trainables.image import ImageTrainable

EPOCHS = 27
SPACE = {
    "lr": (1e-5, 1e-1),
    "weight_decay": (1e-6, 1e-1),
    "dropout": (0.01, 0.8),
    "label_smoothing": (1e-4, 0.3),
}
"""Each on a log scale."""
CONSTANTS = {"data": "digits", "val_fraction": 0.3, "batch_size": 32, "batch_norm": True}


class Noted(ImageTrainable):
    def __init__(self, config: dict[str, Any]) -> None:
        self._notes = Path(config.pop("notes"))
        super().__init__(config)

    def step(self) -> dict[str, float]:
        metrics = super().step()
        with self._notes.open("a") as file:
            print(time.time(), metrics["seconds"], metrics["val_loss"], file=file)
        return metrics
