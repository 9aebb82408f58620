"""Tests a trained checkpoint, predicts with it and exports it, as far as the trainable can."""

import importlib.metadata
import json
import pickletools
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

from rung.worker.adapters import abilities
from rung.worker.protocol import Checkpoint, Evaluation
from rung.worker.reporter import Reporter, numeric
from rung.worker.state import load_state


def evaluate(
    trainable: Any,
    checkpoint: Checkpoint,
    wanted: Evaluation,
    report: Reporter,
    own: list[ModuleType],
) -> str:
    """A draft of `facts.json`, a `.npz` for each split, and `model.pkl` with `example.npz`."""
    able, draft = abilities(type(trainable)), report.checkpoints.draft()
    facts: dict[str, Any] = {}
    trainable.load_state_dict(load_state(report.checkpoints.fetch(checkpoint), verify=True))
    facts["classes"] = [str(name) for name in getattr(trainable, "classes", [])]
    if wanted.test and "test" in able:
        facts["test"] = numeric(trainable.test())
    for split, is_wanted in (("val", wanted.validation), ("test", wanted.test)):
        if is_wanted and "predict" in able:
            try:
                _pack(draft / f"{split}.npz", **_predict(trainable, split))
            except Exception as error:  # It need not be Rung's `predict`, and may cost no result.
                facts["unpredicted"] = f'`predict("{split}")` failed: {error}'
            if hasattr(trainable, "split_id"):
                facts[f"{split}_id"] = str(trainable.split_id(split))
    if wanted.export and "export" in able:
        model, example = trainable.export()
        (draft / "model.pkl").write_bytes(pickled := _pickle_with_code(model, own))
        _pack(draft / "example.npz", input=example, output=_run(model, _as_array(example)))
        facts["input_shape"] = getattr(model, "input_shape", None)
        facts["requirements"] = _requirements(model, pickled, report.briefing.pip)
    (draft / "facts.json").write_text(json.dumps(facts))
    return report.checkpoints.hand_over(draft)


def _run(model: Any, batch: Any) -> Any:
    import torch

    with torch.no_grad():
        return model(batch.ravel().tolist() if batch.dtype.kind in "OSU" else torch.tensor(batch))


def _requirements(model: Any, pickled: bytes, pip: list[str]) -> list[str]:
    """The spec's packages, and each loaded library that the model's classes or code mention."""
    texts = (text for _, text, _ in pickletools.genops(pickled) if isinstance(text, str))
    mentioned = {text.partition(".")[0] for text in texts} & sys.modules.keys()
    owners = importlib.metadata.packages_distributions()
    names = {"cloudpickle", "numpy", "torch", *getattr(model, "requirements", ())}
    names |= {name for module in mentioned for name in owners.get(module, ())[:1]} - {"rung"}
    pinned = {f"{n}=={importlib.metadata.version(n).partition('+')[0]}" for n in names}
    return sorted(pinned | {line for line in pip if re.fullmatch(r"\w[^/$@]*(?<!\.whl)", line)})


def _predict(trainable: Any, split: str) -> dict[str, Any]:
    probabilities, labels = map(_as_array, trainable.predict(split))
    is_table = probabilities.ndim == 2 and labels.shape == probabilities.shape[:1]
    if not (is_table and set(labels.tolist()) <= set(range(probabilities.shape[1]))):
        raise ValueError("it should return [N, classes] probabilities and N class numbers")
    return {"probabilities": probabilities, "labels": labels.astype("int64")}


def _as_array(value: Any) -> Any:
    import numpy

    return value.detach().cpu().numpy() if hasattr(value, "detach") else numpy.asarray(value)


def _pack(file: Path, **arrays: Any) -> None:
    import numpy

    numpy.savez(file, allow_pickle=False, **{name: _as_array(a) for name, a in arrays.items()})


def _pickle_with_code(model: Any, own: Iterable[ModuleType]) -> bytes:
    """Carries the user's classes and the built-in ones by value, so loading needs neither."""
    import cloudpickle

    built_in = [sys.modules["rung_trainables"]] if "rung_trainables" in sys.modules else []
    modules = [*own, *built_in]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps(model)
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
