"""Imports the user's code."""

import importlib
import importlib.util
import pickle
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from rung.errors import RungError, did_you_mean
from rung.spec.model import BUILT_IN
from rung.store.program import top_package

_NOT_OWN = tuple(f"{place}/" for place in (sys.base_prefix + "/lib", Path(__file__).parents[1]))


def load(reference: str, root: Path, workdir: str) -> Any:
    """What `file.py:Name`, `package.module:Name` or a built-in's name refers to."""
    source, _, name = BUILT_IN.get(reference, reference).rpartition(":")
    file = (root / workdir / source).resolve()
    sys.path[:0] = map(str, search_path(file, root, workdir))
    if source.endswith(".pkl"):
        return pickle.loads(file.read_bytes())
    module = _import_file(file) if source.endswith(".py") else importlib.import_module(source)
    if not hasattr(module, name):
        known = [key for key, value in vars(module).items() if callable(value)]
        raise RungError(f"{source} has no `{name}`; {did_you_mean(name, known)}")
    return getattr(module, name)


def search_path(file: Path, root: Path, workdir: str) -> list[Path]:
    folders = [file.parent, top_package(file).parent] if file.suffix == ".py" else []
    return list(dict.fromkeys([*folders, root / workdir, root]))


def is_own(file: str) -> bool:
    """Whether a module's file is the user's, and not Python's, a library's or Rung's."""
    is_library = any(f"/{name}/" in file for name in ("site-packages", "dist-packages"))
    is_rung = "/rung_trainables/" in file
    return (
        file.endswith(".py")
        and file[0] == "/"
        and not (is_library or is_rung or file.startswith(_NOT_OWN))
    )


def own_modules(root: Path) -> list[ModuleType]:
    """Those that were imported from under `root`."""
    files = {m: getattr(m, "__dict__", {}).get("__file__") for m in _modules()}
    return [
        module
        for module, file in files.items()
        if isinstance(file, str) and is_own(file) and Path(file).is_relative_to(root)
    ]


def _modules() -> list[ModuleType]:
    return [module for module in list(sys.modules.values()) if isinstance(module, ModuleType)]


def _import_file(file: Path) -> ModuleType:
    if (top := top_package(file)) != file and file.stem.isidentifier():
        return importlib.import_module(".".join(file.relative_to(top.parent).with_suffix("").parts))
    is_free = file.stem not in sys.modules and file.stem not in sys.stdlib_module_names
    name = file.stem if is_free else f"user_{file.stem}"
    spec = importlib.util.spec_from_file_location(name, file)
    if spec is None or spec.loader is None:
        raise RungError(f"{file} is not a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
