"""Loads a model that Rung logged. A copy travels inside each model, so it imports no Rung."""

import json
import pickle
from pathlib import Path
from typing import Any

import numpy as np


def run_model(model: Any, batch: np.ndarray) -> np.ndarray:
    """Calls an exported model: with a list for text, and otherwise with a tensor."""
    import torch

    is_text = batch.dtype.kind in "OU"
    if is_text and batch.ndim > 1 and batch.size != len(batch):
        raise ValueError(f"Give a list or one column of texts, not a table of {batch.shape}.")
    raw = batch.ravel().tolist() if is_text else torch.tensor(batch)
    with torch.no_grad():
        return np.asarray(model(raw))


class WeightedModels:
    """One model, or an ensemble."""

    def __init__(self, folder: Path) -> None:
        with np.load(folder / "example.npz") as example:
            self.takes_text = example["input"].dtype.kind == "U"
        weights = json.loads((folder / "manifest.json").read_bytes())["weights"]
        self.members = [(pickle.loads((folder / n).read_bytes()), w) for n, w in weights.items()]

    def predict(self, model_input: Any, params: Any = None) -> np.ndarray:
        batch = np.asarray(model_input, object if self.takes_text else None)
        if len(self.members) == 1:
            return run_model(self.members[0][0], batch)
        return np.sum([weight * run_model(model, batch) for model, weight in self.members], axis=0)


def _load_pyfunc(path: str) -> WeightedModels:
    return WeightedModels(Path(path))
