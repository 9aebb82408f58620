"""Tests a trained checkpoint, predicts with it and exports it, as far as the trainable can."""

import importlib.metadata
import io
import json
import sys
from collections.abc import Iterable
from types import ModuleType
from typing import Any

import cloudpickle
import numpy as np

from rung.store.files import Files
from rung.tracking.loader import run_model
from rung.worker.forms import abilities
from rung.worker.protocol import Evaluation
from rung.worker.reporter import numeric
from rung.worker.state import load_state


def evaluate(
    trainable: Any, checkpoint: Files, wanted: Evaluation, own: Iterable[ModuleType]
) -> Files:
    """`facts.json`, a `.npz` of predictions for each split, and `model.pkl` with `example.npz`."""
    able = abilities(type(trainable))
    facts: dict[str, Any] = {}
    files = {}
    trainable.load_state_dict(load_state(checkpoint))
    facts["classes"] = [str(name) for name in getattr(trainable, "classes", [])]
    if wanted.test and "test" in able:
        facts["test"] = numeric(trainable.test())
    for split, is_wanted in (("val", wanted.validation), ("test", wanted.test)):
        if is_wanted and "predict" in able:
            try:
                files[f"{split}.npz"] = _predict(trainable, split)
            except Exception as error:  # It need not be Rung's `predict`, and may cost no result.
                facts["unpredicted"] = f'`predict("{split}")` failed: {error}'
            if hasattr(trainable, "split_id"):
                facts[f"{split}_id"] = str(trainable.split_id(split))
    if wanted.export and "export" in able:
        model, example = trainable.export()
        files["model.pkl"] = _pickle_with_code(model, own)
        files["example.npz"] = _pack(input=example, output=run_model(model, np.asarray(example)))
        facts["input_shape"] = getattr(model, "input_shape", None)
        facts["requirements"] = [
            f"{name}=={importlib.metadata.version(name).partition('+')[0]}"
            for name in ("cloudpickle", "numpy", "torch", "torchvision")
            if name in sys.modules
        ]
    return {**files, "facts.json": json.dumps(facts).encode()}


def _predict(trainable: Any, split: str) -> bytes:
    probabilities, labels = map(_as_array, trainable.predict(split))
    is_table = probabilities.ndim == 2 and labels.shape == probabilities.shape[:1]
    if not (is_table and np.isin(labels, range(probabilities.shape[1])).all()):
        raise ValueError("it should return [N, classes] probabilities and N class numbers")
    return _pack(probabilities=probabilities, labels=labels.astype(np.int64))


def _as_array(value: Any) -> np.ndarray:
    return value.detach().cpu().numpy() if hasattr(value, "detach") else np.asarray(value)


def _pack(**arrays: Any) -> bytes:
    plain: dict[str, Any] = {name: _as_array(array) for name, array in arrays.items()}
    np.savez(buffer := io.BytesIO(), allow_pickle=False, **plain)
    return buffer.getvalue()


def _pickle_with_code(model: Any, own: Iterable[ModuleType]) -> bytes:
    """Carries the user's classes and the built-in ones by value, so loading needs neither."""
    built_in = [sys.modules["rung_trainables"]] if "rung_trainables" in sys.modules else []
    modules = [*own, *built_in]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps(model)
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
