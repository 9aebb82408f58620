"""Loads a model that Rung logged. A copy travels inside each model, so it imports no Rung."""

import json
import pickle
from pathlib import Path
from typing import Any, Self

import numpy as np


def run_model(model: Any, batch: np.ndarray) -> np.ndarray:
    """Calls an exported model: with a list for texts and files, and otherwise with a tensor."""
    import torch

    is_listed = batch.dtype.kind in "OSU"
    if is_listed and batch.ndim > 1 and batch.size != len(batch):
        raise ValueError(
            f"Give a list or one column of {built_in_kind(model) or 'text'}s, "
            f"not a table of {batch.shape}."
        )
    raw = batch.ravel().tolist() if is_listed else torch.tensor(batch)
    with torch.no_grad():
        return np.asarray(model(raw))


def built_in_kind(model: Any) -> str | None:
    """Which of the built-in trainables exported a model, if one did."""
    return model.kind if type(model).__module__.startswith("rung_trainables.") else None


class WeightedModels:
    """One model, or an ensemble. `kind` is "image", "text", or None if it takes other arrays."""

    def __init__(self, members: list[tuple[Any, float]], classes: list[str], kind: str | None):
        self.members, self.classes, self.kind = members, classes, kind

    @classmethod
    def load(cls, folder: Path) -> Self:
        manifest = json.loads((folder / "manifest.json").read_bytes())
        weights = manifest["weights"].items()
        members = [(pickle.loads((folder / name).read_bytes()), w) for name, w in weights]
        with np.load(folder / "example.npz") as example:
            takes_text = example["input"].dtype.kind == "U"
        kinds = {built_in_kind(model) for model, _ in members}
        kind = "text" if takes_text else "image" if kinds == {"image"} else None
        return cls(members, manifest["classes"], kind)

    def predict(self, model_input: Any, params: Any = None) -> np.ndarray:
        batch = self._batch(model_input)
        if len(self.members) == 1:
            return run_model(self.members[0][0], batch)
        return np.sum([weight * run_model(model, batch) for model, weight in self.members], axis=0)

    def _batch(self, given: Any) -> np.ndarray:
        if self.kind is None:
            return np.asarray(given)
        given = _unwrapped(given)
        if isinstance(given, list | tuple):
            given = list(map(_unwrapped, given))
            if self.kind == "image":  # NumPy would pad bytes, and refuse images of unequal sizes.
                return np.fromiter(given, object)
        if self.kind == "image" and not hasattr(given, "shape"):
            return np.fromiter([given], object)
        return np.asarray(given, object if self.kind == "text" else None)


def _unwrapped(value: Any) -> Any:
    """A request may name its one column, or each row's one field. MLflow boxes such a field."""
    if isinstance(value, dict) and len(value) == 1:
        [value] = value.values()
    return value.item() if isinstance(value, np.ndarray) and not value.ndim else value


def _load_pyfunc(path: str) -> WeightedModels:
    return WeightedModels.load(Path(path))
