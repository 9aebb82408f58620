"""Imports the user's code, and imports it again when a trial has changed its globals."""

import hashlib
import importlib
import importlib.util
import io
import pickle
import sys
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from rung.errors import RungError, did_you_mean
from rung.spec.model import BUILT_IN
from rung.store.program import top_package


class Code:
    """One import of a trainable from under `root`. The caller restores `sys.path` after it."""

    def __init__(self, reference: str, root: Path, workdir: str) -> None:
        self.root = root
        self._before = set(sys.modules)
        self._modules: dict[str, ModuleType] = {}
        self._fingerprints: dict[str, bytes] = {}
        source, _, name = BUILT_IN.get(reference, reference).rpartition(":")
        file = (root / workdir / source).resolve()
        folders = [file.parent, top_package(file).parent] if source.endswith(".py") else []
        sys.path[:0] = dict.fromkeys(map(str, [*folders, root / workdir, root]))
        importlib.invalidate_caches()
        if source.endswith(".pkl"):
            self.target = pickle.loads(file.read_bytes())
        else:
            module = _import_file(file) if folders else importlib.import_module(source)
            if not callable(getattr(module, name, None)):
                known = [key for key, value in vars(module).items() if callable(value)]
                raise RungError(f"{source} has no `{name}`; {did_you_mean(name, known)}")
            self.target = getattr(module, name)
        self._is_pickled = source.endswith(".pkl")
        self._fingerprints = {name: _fingerprint(m) for name, m in self.modules().items()}

    def modules(self) -> dict[str, ModuleType]:
        """The user's own modules, those imported since loading included."""
        for name in sys.modules.keys() - self._before:
            self._before.add(name)
            module = sys.modules[name]
            file = getattr(module, "__dict__", {}).get("__file__")
            if isinstance(file, str) and self._is_own(Path(file)):
                self._modules[name] = module
        return self._modules

    def is_as_imported(self) -> bool:
        """Whether the next trial would find the globals as the first did."""
        return not self._is_pickled and all(
            _fingerprint(module) == self._fingerprints.get(name)
            for name, module in self.modules().items()
        )

    def unload(self) -> None:
        for name in self.modules():
            sys.modules.pop(name, None)

    def _is_own(self, file: Path) -> bool:
        is_library = "site-packages" in file.parts or file.is_relative_to(sys.base_prefix)
        is_rung = file.is_relative_to(_RUNG) or "rung_trainables" in file.parts
        return (
            file.suffix == ".py" and file.is_relative_to(self.root) and not (is_library or is_rung)
        )


_RUNG = Path(__file__).parents[1]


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


class _Sketcher(pickle.Pickler):
    """Pickles code by identity, and arrays by a sample, since they may hold a whole data set."""

    def persistent_id(self, value: Any) -> object:
        if isinstance(value, ModuleType | FunctionType | type) or hasattr(value, "cache_info"):
            return id(value)
        library = type(value).__module__.partition(".")[0]
        if library == "torch" and isinstance(value, sys.modules["torch"].Tensor):
            flat = value.detach().reshape(-1)
            return str(flat[:: len(flat) // 1009 + 1].tolist())
        if library == "numpy" and isinstance(value, sys.modules["numpy"].ndarray):
            return str(value.flat[:: value.size // 1009 + 1].tolist())
        return None


def _fingerprint(module: ModuleType) -> bytes:
    values = [(k, v) for k, v in vars(module).items() if not k.startswith("__")]
    for _, value in list(values):
        if isinstance(value, type | FunctionType) and value.__module__ == module.__name__:
            values += [(k, v) for k, v in vars(value).items() if not k.startswith("__")]
    digest = hashlib.blake2b()
    for name, value in values:
        sketch = io.BytesIO()
        try:
            _Sketcher(sketch, protocol=5).dump((name, value))
        except Exception:  # Locks, files and the like can only be told apart by identity.
            sketch = io.BytesIO(f"{name} {id(value)}".encode())
        digest.update(sketch.getbuffer())
    return digest.digest()
