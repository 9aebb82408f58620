"""Writes a model so that it loads without Rung and without the user's code."""

import importlib.metadata
import pickletools
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

from rung.worker.code import own_modules

_BY_VALUE = ("rung_trainables", "rung.worker.hooks.models")


def write_model(
    folder: Path, model: Any, example: Any, root: Path, pip: list[str]
) -> dict[str, Any]:
    """Writes `model.pkl` and `example.npz`, and returns what else the manifest needs."""
    (folder / "model.pkl").write_bytes(pickled := _pickle_with_code(model, own_modules(root)))
    pack(folder / "example.npz", input=example, output=_run(model, as_array(example)))
    return {
        "input_shape": getattr(model, "input_shape", None),
        "requirements": _requirements(model, pickled, pip),
    }


def as_array(value: Any) -> Any:
    import numpy

    return value.detach().cpu().numpy() if hasattr(value, "detach") else numpy.asarray(value)


def pack(file: Path, **arrays: Any) -> None:
    import numpy

    numpy.savez(file, allow_pickle=False, **{name: as_array(a) for name, a in arrays.items()})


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


def _pickle_with_code(model: Any, own: Iterable[ModuleType]) -> bytes:
    """Carries the user's classes and the built-in ones by value, so loading needs neither."""
    import cloudpickle

    modules = [*own, *(sys.modules[name] for name in _BY_VALUE if name in sys.modules)]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps(model)
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
