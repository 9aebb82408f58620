"""A spec as someone handed it over: a file or a mapping, with overrides."""

import inspect
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rung.errors import InputError
from rung.spec.loading import SpecFile, build_spec, plain
from rung.spec.model import Spec

SpecSource = str | os.PathLike[str] | Mapping[str, Any]
Overrides = Mapping[str, Any] | None

PICKLED = "rung-trainable.pkl"


@dataclass(frozen=True)
class Request:
    spec: Spec
    folder: Path
    """Where its relative paths start."""
    file: Path | None
    overrides: dict[str, Any]
    pickled: bytes | None = None
    """A trainable that is in no file, as one from a notebook's cell."""
    source: SpecFile | None = None

    def recorded_overrides(self) -> dict[str, Any]:
        """Without those of `env`, which may be secrets."""
        return {k: v for k, v in self.overrides.items() if k.split(".")[0] != "env"}


def read_request(source: SpecSource, overrides: Overrides) -> Request:
    changes = anchored(overrides)
    if not isinstance(source, Mapping):
        read = SpecFile.read(Path(source).expanduser())
        file = read.path.resolve()
        return Request(read.spec(changes), file.parent, file, changes, source=read)
    pickled = None
    if callable(target := source.get("trainable")):
        reference, pickled = _refer_to(target)
        source = {**source, "trainable": reference}
    return Request(build_spec(source, changes), Path.cwd(), None, changes, pickled)


def anchored(overrides: Overrides) -> dict[str, Any]:
    """The overrides, with each value that starts `./` or `../` counted from here."""

    def anchor(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: anchor(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [anchor(inner) for inner in value]
        is_path = isinstance(value, str) and value.startswith(("./", "../"))
        return os.path.normpath(Path.cwd() / value) if is_path else value

    return anchor(plain(overrides or {}))


def _refer_to(target: Any) -> tuple[str, bytes | None]:
    module, name = inspect.getmodule(target), getattr(target, "__qualname__", "")
    file = getattr(module, "__file__", None)
    if module and module.__name__ != "__main__" and getattr(module, name, None) is target:
        is_top_level = file and not module.__package__ and "site-packages" not in file
        return f"{file if is_top_level else module.__name__}:{name}", None
    import cloudpickle

    try:
        return f"{PICKLED}:trainable", cloudpickle.dumps(target)
    except Exception as error:
        raise InputError(
            f"trainable: it cannot be sent to workers ({error}); put it in a file"
        ) from None
