"""Python runs this at its start, since a trial's script has this folder on its PYTHONPATH."""

import importlib
import sys
from contextlib import suppress
from pathlib import Path

_HERE = Path(__file__).parent
sys.path[:] = [entry for entry in sys.path if entry != str(_HERE)]
sys.path.append(str(_HERE.parents[3]))
with suppress(ImportError, SyntaxError):  # Another environment's Python is left as it is.
    importlib.import_module("rung.worker.hooks.link").Link.join()
sys.path.pop()

_self = sys.modules.pop("sitecustomize")
with suppress(ImportError):
    importlib.import_module("sitecustomize")  # The one that this has hidden.
sys.modules.setdefault("sitecustomize", _self)
